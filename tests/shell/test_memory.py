"""Under a memory limit, the process stays near it or the query fails with a remedy."""

import subprocess
import sys

import pytest

MIB = 1 << 20
LEVELS = ", ".join(str(step / 1001) for step in range(1, 1001))
WIDE = ", ".join(f"x{k}: CAST(sin(value * {k}.1) AS REAL)" for k in range(1, 101))
TREES = "n_trees: 1000000, min_leaf_rows: 1, max_leaves: 32, learning_rate: 0.00001"


# A child's peak memory starts at its parent's size, so a small process starts the shell instead of pytest.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def peak_memory(shell, *arguments):
    """Returns the shell's peak resident size in bytes, and its standard error."""
    command = [sys.executable, "-c", MEASURE, shell.binary, *arguments]
    done = subprocess.run(command, cwd=shell.folder, capture_output=True, text=True, check=True, timeout=300)
    return int(done.stdout), done.stderr


def mib_above_idle(shell, limit, sql):
    idle, _ = peak_memory(shell, "-c", "SELECT gbm_train(value, {x: value % 2}) FROM range(9)")
    used, message = peak_memory(shell, "--memory-limit", f"{limit}M", "-c", sql)
    return (used - idle) / MIB, message


@pytest.mark.parametrize(
    ("limit", "call", "rows", "remedy"),
    [
        (200, "'l' || (value % 200), {x: value % 200}, {n_trees: 1}", 200_000, "200 labels"),
        (1000, f"sin(value), {{x: value}}, {{objective: 'quantile', quantile: [{LEVELS}]}}", 10**6, "quantiles"),
        (200, f"sin(value), {{{WIDE}}}, {{max_bins: 65535, n_trees: 2}}", 200_000, "'max_bins'"),
        (50, f"sin(value), {{x: value}}, {{{TREES}}}", 64, "'n_trees'"),
    ],
    ids=["labels", "quantiles", "bins", "trees"],
)
def test_memory_for_labels_quantiles_bins_and_trees_counts_against_the_limit(shell, limit, call, rows, remedy):
    used, message = mib_above_idle(shell, limit, f"SELECT gbm_train({call}) FROM range({rows})")
    assert "Resources exhausted" in message
    assert remedy in message
    assert used < 1.25 * limit


def test_leaf_histograms_are_dropped_to_stay_within_the_limit(shell):
    options = "{n_trees: 1, max_leaves: 4000, min_leaf_rows: 1}"
    sql = f"SELECT md5(gbm_train(sin(value), {{{WIDE}}}, {options})) AS model FROM range(20000)"
    used, message = mib_above_idle(shell, 150, sql)
    assert (message, used < 1.25 * 150) == ("", True)
    assert shell.rows(sql, "--memory-limit", "150M") == shell.rows(sql)


def test_groups_that_do_not_fit_in_memory_together_train_in_turn(shell):
    call = "gbm_train('l' || (value % 49), {x: value % 49}, {n_trees: 1})"
    sql = f"SELECT md5({call}) AS model FROM range(80000) GROUP BY ROLLUP (value % 2) ORDER BY 1"
    one_partition = "SET datafusion.execution.target_partitions = 1;"
    assert shell.rows(one_partition + sql, "--memory-limit", "100M") == shell.rows(sql)


def test_a_limit_from_a_set_statement_applies_to_training(shell):
    sql = "SELECT gbm_train('l' || (value % 200), {x: value % 200}, {n_trees: 1}) FROM range(200000)"
    assert "200 labels" in shell.error("-c", f"SET datafusion.runtime.memory_limit = '100M'; {sql}")
