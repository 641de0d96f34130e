"""The REPL on a terminal: progress, Ctrl-C and its commands."""

import os
import pty
import select
import signal
import termios

import pytest

ENDLESS = "gbm_train(price, d.*, {n_trees: 1000000}) FROM 'data/diamonds.parquet' d"


class Terminal:
    def __init__(self, shell, *arguments):
        self.fd, child_fd = pty.openpty()
        termios.tcsetwinsize(child_fd, (24, 200))
        self.process = shell.start(*arguments, stdin=child_fd, stdout=child_fd, stderr=child_fd)
        os.close(child_fd)

    def expect(self, text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([self.fd], [], [], 60)[0], seen
            seen += os.read(self.fd, 1)
        return seen.decode()

    def enter(self, line):
        self.expect("> ")
        os.write(self.fd, line.encode() + b"\r")


@pytest.mark.parametrize(
    "statement", [f"SELECT {ENDLESS}", f"SELECT {ENDLESS} GROUP BY cut", f"CREATE TABLE m AS SELECT {ENDLESS}"]
)
def test_ctrl_c_stops_training_and_the_session_continues(shell, statement):
    terminal = Terminal(shell)
    terminal.enter("CREATE TABLE kept AS SELECT 6 AS y, 1 AS x;")
    terminal.enter(statement + ";")
    terminal.expect(" of 1000000: loss")
    terminal.process.send_signal(signal.SIGINT)
    terminal.expect("Cancelled.")
    terminal.enter("SELECT 7 * gbm_predict(gbm_train(y, x), {x: 1}) AS answer FROM kept;")
    terminal.expect("| 42.0")
    terminal.enter("\\q")
    assert terminal.process.wait(60) == 0


def test_ctrl_c_ends_a_script_with_code_130(shell):
    terminal = Terminal(shell, "-c", f"COPY (SELECT {ENDLESS}) TO 'm.parquet'")
    terminal.expect("round ")
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.process.wait(60) == 130
    assert not (shell.folder / "m.parquet").exists()


def test_commands_and_errors_leave_the_session_usable(shell):
    (shell.folder / "setup.sql").write_text("CREATE TABLE made AS SELECT 1 AS only_column;")
    terminal = Terminal(shell)
    for line, reply in [
        ("SELECT nothing;", "Error: "),
        ("\\i absent.sql", "cannot read absent.sql"),
        ("\\i setup.sql", "\n"),
        ("\\d", "| made"),
        ("\\pset format csv", "Csv"),
        ("\\d made", "only_column,Int64"),
        ("\\h", "gbm_predict(model, features[, options])"),
        ("\\h gbm_train", "`max_leaves`"),
        ("\\?", "quit"),
    ]:
        terminal.enter(line)
        terminal.expect(reply)
    assert "SELECT nothing;" in (shell.folder / ".gbm_history").read_text()


def test_the_history_has_no_password_or_key(shell):
    terminal = Terminal(shell)
    for url in ["ann:hunter2@127.0.0.1:x/shop", "127.0.0.1:x/shop?password=hunter2"]:
        terminal.enter(f"ATTACH 'postgres://{url}' AS shop;")
        terminal.expect("Error: ")
    for option in ["aws.secret_access_key", "'aws.session_token'", "GCP.SERVICE_ACCOUNT_KEY"]:
        terminal.enter(f"COPY nothing TO 'x.csv' OPTIONS ({option} 'hunter2');")
        terminal.expect("Error: ")
    terminal.enter("SELECT 6 * 7;")
    terminal.expect("| 42")
    history = (shell.folder / ".gbm_history").read_text()
    assert ("6 * 7" in history, "hunter2" in history) == (True, False)


def test_a_table_survives_a_replacement_that_fails(shell):
    terminal = Terminal(shell)
    terminal.enter("CREATE TABLE m AS SELECT 40 + 2 AS answer;")
    terminal.enter("CREATE OR REPLACE TABLE m AS SELECT gbm_train(value, {x: 1}, {weight: -1}) FROM range(3);")
    terminal.expect("Error: ")
    terminal.enter(f"CREATE OR REPLACE TABLE m AS SELECT {ENDLESS};")
    terminal.expect("round ")
    terminal.process.send_signal(signal.SIGINT)
    terminal.enter("SELECT * FROM m;")
    terminal.expect("| 42")
