apiVersion: v2
name: gddist
description: A Dask cluster that runs gddist jobs, with mutual TLS.
type: application
version: 0.2.0
kubeVersion: ">=1.26.0-0"
