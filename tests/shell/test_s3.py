"""`s3://` paths, against a MinIO server on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from pathlib import Path

import lightgbm
import psycopg
import pytest

MINIO = shutil.which("minio") or Path(__file__).parents[2] / ".venv/minio/bin/minio"
KEY, SECRET = "key-of-the-tests", "secret-of-the-tests"
TRAINED = "SELECT gbm_train(price, carat, cut, {n_trees: 5}) AS model FROM"


def aws_variables(port):
    """Returns environment variables that point every client at the local port, so that none contacts AWS."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    """Yields the port of a MinIO server that has the bucket `lake`."""
    folder = tmp_path_factory.mktemp("minio")
    (folder / "data/lake").mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    command = [MINIO, "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]
    with subprocess.Popen(command, env=settings | {"HOME": str(folder)}) as server:
        try:
            direct, deadline = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.monotonic() + 60
            while True:
                assert server.poll() is None
                assert time.monotonic() < deadline
                with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/minio/health/cluster"):
                    break
                time.sleep(0.1)
            yield port
        finally:
            server.kill()


@pytest.fixture
def lake(shell, minio):
    """Returns the URL of a folder in the bucket, and gives the shell the credentials."""
    shell.variables = aws_variables(minio)
    return f"s3://lake/{shell.folder.name}"


def run_python(shell, script):
    script = f"import polars as pl, polars_gbm as gbm\n{script}"
    environment = os.environ | shell.variables
    return subprocess.run(
        [sys.executable, "-c", script], cwd=shell.folder, env=environment, capture_output=True, text=True
    )


def test_tables_and_models_pass_between_the_shell_and_python(shell, lake):
    expected = shell.rows(f"SELECT md5(model) AS m FROM ({TRAINED} 'data/diamonds.parquet')")
    script = f"""
        COPY (SELECT * FROM 'data/diamonds.parquet') TO '{lake}/d/' STORED AS PARQUET PARTITIONED BY (color);
        COPY (SELECT * FROM 'data/diamonds.parquet') TO '{lake}/d.csv';
        CREATE EXTERNAL TABLE d STORED AS PARQUET LOCATION '{lake}/d/';
        COPY ({TRAINED} d) TO '{lake}/m.parquet';
        SELECT md5(model) AS m FROM ({TRAINED} '{lake}/d.csv');
    """
    assert shell.rows(script) == expected
    done = run_python(
        shell,
        f"model = gbm.Model.load('{lake}/m.parquet')\n"
        f"assert model == gbm.fit(pl.scan_parquet('{lake}/d/'), 'price', ['carat', 'cut'], n_trees=5)\n"
        f"model.save('{lake}/saved.parquet')",
    )
    assert done.returncode == 0, done.stderr
    assert shell.rows(f"SELECT md5(model) AS m FROM '{lake}/saved.parquet'") == expected
    assert "FileNotFoundError: cannot read 's3://" in run_python(shell, f"gbm.Model.load('{lake}/none.parquet')").stderr
    shell.rows(f"COPY (SELECT 1 AS a) TO '{lake}/a.parquet'")
    assert f"'{lake}/a.parquet' has no Binary column" in run_python(shell, f"gbm.Model.load('{lake}/a.parquet')").stderr


def test_a_copy_that_fails_or_has_no_model_leaves_the_old_one(shell, lake):
    read = f"SELECT md5(model) AS m FROM '{lake}/m.parquet'"
    before = shell.rows(f"COPY ({TRAINED} 'data/diamonds.parquet') TO '{lake}/m.parquet'; {read}")
    for rows, message in [("WHERE 1 / (price - 2757) > 5", "Divide by zero"), ("WHERE price < 0", "keeps the one")]:
        assert message in shell.error("-c", f"COPY ({TRAINED} 'data/diamonds.parquet' {rows}) TO '{lake}/m.parquet'")
        assert shell.rows(read) == before


def test_a_server_shares_only_the_buckets_that_its_set_up_used(server, minio):
    server.shell.variables |= aws_variables(minio)
    server.start(setup="COPY (SELECT 1 AS a) TO 's3://lake/served/a.parquet'")
    with server.connect() as link:
        link.execute("COPY (SELECT 2 AS a) TO 's3://lake/served/b.parquet'")
        assert link.execute("SELECT sum(a) FROM 's3://lake/served/'").fetchone() == (3,)
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            link.execute("SELECT * FROM 's3://other/a.parquet'")


def test_a_model_is_imported_to_a_bucket(shell, lake, diamonds):
    rows = lightgbm.Dataset(diamonds.select("carat").to_numpy(), diamonds["price"].to_numpy(), feature_name=["carat"])
    lightgbm.train({"verbose": -1}, rows, 2).save_model(shell.folder / "model.txt")
    assert shell.run("import", "model.txt", f"{lake}/m.parquet").returncode == 0
    assert shell.rows(f"SELECT gbm_summary(model)['n_trees'] AS n FROM '{lake}/m.parquet'") == [{"n": 2}]
    assert f"cannot read {lake}/none.txt" in shell.error("import", f"{lake}/none.txt", "m.parquet")


def test_executors_read_a_bucket_with_their_own_credentials_and_never_print_them(shell, lake):
    shell.variables["RUST_LOG"] = "debug"
    with (shell.folder / "log").open("w") as log:
        cluster = shell.start_cluster(2, stderr=log)
    script = f"""
        COPY (SELECT * FROM 'data/diamonds.parquet') TO '{lake}/d.parquet';
        COPY ({TRAINED} '{lake}/d.parquet') TO '{lake}/m.parquet';
        SELECT md5(model) AS m, max(gbm_predict(model, carat, cut)) AS p
        FROM '{lake}/d.parquet' LEFT JOIN '{lake}/m.parquet' ON true GROUP BY 1;
    """
    on_cluster = ["--cluster", cluster.address]
    assert shell.rows(f"SET gbm.min_rows_to_distribute = 0; {script}", *on_cluster) == shell.rows(script)

    explain = f"EXPLAIN VERBOSE {TRAINED} '{lake}/d.parquet'; SHOW ALL"
    shown = str([shell.results("-c", explain), shell.results("-c", explain, *on_cluster)])
    shell.variables["AWS_SECRET_ACCESS_KEY"] = f"wrong-{SECRET}"
    shown += shell.error("-c", f"COPY (SELECT 1) TO '{lake}/x.parquet'")
    shown += run_python(shell, f"gbm.Model.load('{lake}/m.parquet')").stderr + (shell.folder / "log").read_text()
    assert "403" in shown
    assert "d.parquet" in (shell.folder / "log").read_text()
    assert KEY not in shown
    assert SECRET not in shown


class EchoesAccessKey(BaseHTTPRequestHandler):
    """Refuses every request with an error that includes the access key, as AWS sometimes does and MinIO never does."""

    def do_PUT(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = "<Error><Code>InvalidAccessKeyId</Code><Message>No.</Message>"
        body += f"<AWSAccessKeyId>{KEY}</AWSAccessKeyId></Error>"
        self.send_response(403)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_HEAD = do_POST = do_PUT


def test_the_access_key_is_removed_from_a_servers_error(shell):
    shell.rows(f"COPY ({TRAINED} 'data/diamonds.parquet') TO 'm.parquet'")
    with HTTPServer(("127.0.0.1", 0), EchoesAccessKey) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        shell.variables = aws_variables(server.server_port)
        messages = [
            shell.error("-c", "COPY (SELECT 1) TO 's3://lake/x.parquet'"),
            run_python(shell, "gbm.Model.load('m.parquet').save('s3://lake/m.parquet')").stderr,
        ]
        server.shutdown()
    assert [("InvalidAccessKeyId" in text, KEY in text) for text in messages] == [(True, False)] * 2


def test_a_copy_to_a_bucket_samples_and_replaces_like_a_local_copy(shell, lake):
    sample = "SELECT value AS n, value % 2 AS k FROM range(1000) TABLESAMPLE (10 ROWS)"
    options = f"OPTIONS (aws.access_key_id '{KEY}', aws.secret_access_key '{SECRET}')"
    copy = f"COPY ({sample}) TO '{lake}/out/' STORED AS CSV PARTITIONED BY (k) {options};"
    counts = f"SELECT count(n) AS n FROM '{lake}/out/'; SELECT count(k) AS n FROM '{lake}/*/k=*/*.csv'"
    assert shell.results("-c", copy + copy + counts)[2:] == [[{"n": 10}]] * 2
    assert SECRET not in str(shell.rows(f"EXPLAIN VERBOSE {copy}"))


def test_a_large_file_is_uploaded_and_read_in_parts(shell, lake):
    rows = "SELECT value AS n, repeat('x', 1000) AS filler FROM range(25000)"
    sql = f"COPY ({rows}) TO '{lake}/big.csv'; SELECT sum(n) AS n FROM '{lake}/big.csv'"
    assert shell.rows(sql) == [{"n": sum(range(25000))}]


class FullBucket(BaseHTTPRequestHandler):
    """Starts a multipart upload and then refuses its parts, which MinIO cannot be made to do on demand."""

    def answer(self, status, body=""):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(f"{self.command} {self.path}")
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_HEAD(self):
        self.answer(404)

    def do_POST(self):
        self.answer(200, "<InitiateMultipartUploadResult><UploadId>7</UploadId></InitiateMultipartUploadResult>")

    def do_PUT(self):
        self.answer(400, "<Error><Code>QuotaExceeded</Code></Error>")

    def do_DELETE(self):
        self.answer(204)


def test_an_upload_that_fails_is_aborted(shell):
    with ThreadingHTTPServer(("127.0.0.1", 0), FullBucket) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        shell.variables = aws_variables(server.server_port)
        message = shell.error("-c", "COPY (SELECT repeat('x', 1000) FROM range(25000)) TO 's3://lake/x.csv'")
        server.shutdown()
    assert "QuotaExceeded" in message
    assert "DELETE /lake/x.csv?uploadId=7" in server.requests
