"""Vowpal Wabbit on click data, as a user's script: python vowpal_wabbit.py train|predict FOLDER FILE..."""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import vowpalwabbit

_BEST_SETTINGS = "--ftrl --ftrl_alpha 0.1 --ftrl_beta 1 -b 22"


def _convert(files, path):
    with open(path, "wb") as out:
        for table in map(pq.read_table, files):
            words = [pc.if_else(pc.equal(table["y"], 1), "1 |", "-1 |")]
            for name in table.drop_columns("y").column_names:
                is_level = pa.types.is_string(table[name].type)
                words.append(pc.binary_join_element_wise(name, table[name].cast(pa.string()), "=" if is_level else ":"))
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            pyarrow.csv.write_csv(pa.table({"line": pc.binary_join_element_wise(*words, " ")}), out, options)


if __name__ == "__main__":
    action, folder, *files = sys.argv[1:]
    _convert(files, rows := Path(folder, f"{action}.vw"))
    model = f"{_BEST_SETTINGS} -f {folder}/model" if action == "train" else f"-t -i {folder}/model -p {folder}/eta"
    vowpalwabbit.Workspace(f"-d {rows} --loss_function logistic --quiet {model}").finish()
