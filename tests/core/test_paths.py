"""URLs, and the errors of storage."""

import errno
import http.server
import threading
import zipfile
from collections import defaultdict

import fsspec
import pandas as pd
import pytest
from botocore.exceptions import EndpointConnectionError, NoCredentialsError, ReadTimeoutError
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.utils import infer_storage_options
from samples import table

from gddist.core.errors import GddistError, InvalidInput, StorageError
from gddist.core.paths import absolute, filesystem, sibling_url, storage_errors
from gddist.options.sections import Cluster
from gddist.service import scoring


class Hosts(MemoryFileSystem):
    """Like HDFS, its paths leave the host out. Like Azure's, they start with the container before an @."""

    protocol, stores = "hosts", defaultdict(dict)

    def __init__(self, host="default", **options):
        super().__init__(**options)
        self.store, self.pseudo_dirs = self.stores[host], [""]

    @staticmethod
    def _get_kwargs_from_urls(url):
        return {"host": infer_storage_options(url).get("host", "default")}

    @classmethod
    def _strip_protocol(cls, url):
        parts = infer_storage_options(url)
        return super()._strip_protocol(parts.get("username", "") + parts["path"])


fsspec.register_implementation("hosts", Hosts, clobber=True)


@pytest.mark.parametrize("origin", ["hosts://one:8020", "hosts://container@account"])
def test_data_and_predictions_stay_on_their_host(fit, origin):
    run, (fs, path) = fit(frame := table()), filesystem(f"{origin}/all")
    fs.pipe_file(f"{path}/data/rows.parquet", frame.to_parquet())
    for _ in range(2):
        scoring.predict(run.model, [f"{origin}/all/data"], Cluster(), f"{origin}/all/out", overwrite=True)
    (part,) = fs.glob(f"{path}/out/*.parquet")
    assert pd.read_parquet(fs.open(part)).prediction.to_numpy() == pytest.approx(run.model.predict(frame))
    assert not filesystem("hosts:///")[0].store


@pytest.mark.parametrize(
    ("url", "path", "expected"),
    [
        ("hdfs://host:8020/a", "/b/c", "hdfs://host:8020/b/c"),
        ("hdfs:///a", "/a/b", "hdfs:///a/b"),
        ("ftp://me@host/a/*.pq", "/a/b.pq", "ftp://me@host/a/b.pq"),
        ("https://host/a?v=1", "https://host/a?v=1", "https://host/a?v=1"),
        ("s3://bucket/a", "bucket/a/b", "s3://bucket/a/b"),
        ("s3://bucket/a", "bucket", "s3://bucket"),
        ("s3://bucket-*/a", "bucket-1/a", "s3://bucket-1/a"),
        ("simplecache::s3://bucket/a", "bucket/a/b", "simplecache::s3://bucket/a/b"),
        ("zip://*.pq::s3://bucket/a.zip", "b.pq", "zip://b.pq::s3://bucket/a.zip"),
    ],
)
def test_a_sibling_keeps_all_but_the_path(url, path, expected):
    assert sibling_url(url, path) == expected


def test_a_chained_url_is_read(fit, tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("rows/a.parquet", table().to_parquet())
    assert fit(f"zip://rows::file://{tmp_path}/all.zip").summary["rows"] == len(table())


def test_passwords_are_told_from_hosts_and_paths():
    for url in ("hdfs://host:8020/by/me@corp/x", "abfss://box@account.example/x", "zip://a::s3://bucket/me@corp"):
        assert absolute(url) == url
    secrets = ["ftp://me:p@ss@host/x", "ftp://me@corp:pw@host/x", "s3://key:12/ab@bucket", "https://token@host/x"]
    for url in [*secrets, "zip://a::ftp://me:pw@host/a.zip", "https://host/x?sig=1"]:
        with pytest.raises(InvalidInput, match="password"):
            absolute(url)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (TimeoutError(), StorageError),
        (OSError(errno.EBUSY, "Service Unavailable"), StorageError),
        (ReadTimeoutError(endpoint_url=""), StorageError),
        (EndpointConnectionError(endpoint_url=""), StorageError),
        (FileNotFoundError(), InvalidInput),
        (PermissionError(), InvalidInput),
        (NoCredentialsError(), InvalidInput),
    ],
)
def test_only_a_lasting_error_is_the_inputs_fault(error, expected):
    with pytest.raises(GddistError) as caught, storage_errors("read", "s3://bucket/a", InvalidInput):
        raise error
    assert caught.type is expected


def test_a_503_over_http_is_not_a_missing_file():
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(int(self.path[1:]))

        do_HEAD = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for code, expected, reason in ((503, StorageError, "Service Unavailable"), (404, InvalidInput, "not found")):
            fs, url = filesystem(f"http://127.0.0.1:{server.server_port}/{code}")
            with pytest.raises(expected, match=reason), storage_errors("read", url, InvalidInput):
                fs.info(url)
        server.shutdown()
