"""Writes the synthetic data sets that the example jobs use: python data/make_examples.py."""

from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent


def housing(rng, rows=4_000):
    area = rng.lognormal(4.7, 0.35, rows).round()
    bedrooms = (area / 38 + rng.normal(0, 0.6, rows)).round().clip(1, 7).astype("int8")
    built, garden = rng.integers(1920, 2025, rows), rng.random(rows) < 0.55
    premiums = pd.Series({"centre": 90, "harbour": 45, "hills": 20, "suburbs": 0})
    district = rng.choice(premiums.index, rows, p=[0.15, 0.2, 0.2, 0.45])
    price = 40 + 2.4 * area - 6 * bedrooms + 0.5 * (built - 1970) + 18 * garden + premiums[district].to_numpy()
    price += rng.normal(0, 0.25 * area)
    columns = {"area": area, "bedrooms": bedrooms, "built": built, "garden": garden, "district": district}
    return pd.DataFrame(columns | {"price": price.round(1)})


def policies(rng, rows=12_000):
    age, years = rng.integers(18, 85, rows), rng.uniform(0.05, 1, rows).round(2)
    region, fuel = rng.choice(list("ABCDEF"), rows), rng.choice(["diesel", "petrol"], rows)
    risk = -1.6 + 1.2 * np.exp((18 - age) / 7) + 0.25 * np.isin(region, ["A", "B"]) * (1 + (fuel == "diesel"))
    columns = {"driver_age": age, "region": region, "fuel": fuel, "years": years}
    return pd.DataFrame(columns | {"claims": rng.poisson(years * np.exp(risk))})


if __name__ == "__main__":
    for make in (housing, policies):
        frame, folder = make(np.random.default_rng(0)), HERE / make.__name__
        folder.mkdir(exist_ok=True)
        for part in range(2):
            frame[part::2].to_parquet(folder / f"part-{part}.parquet", index=False, compression="zstd")
