"""Writes public data that statsmodels ships as Parquet, for jobs/doctor_visits.yaml: python data/export_public.py.

The RAND Health Insurance Experiment, as used by Cameron and Trivedi (2005). It is in the public domain.
"""

from pathlib import Path

from statsmodels.datasets import randhie

if __name__ == "__main__":
    (folder := Path(__file__).parent / "public").mkdir(exist_ok=True)
    randhie.load_pandas().data.to_parquet(folder / "randhie.parquet", index=False)
