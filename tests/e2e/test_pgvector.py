"""The example in examples/, against a real PostgreSQL on loopback."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "pgvector_rerank.py"


def test_attach_over_pgvector():
    if not (programs := os.environ.get("CBIR_TEST_POSTGRES")):
        pytest.skip("CBIR_TEST_POSTGRES does not name the bin folder of a PostgreSQL with pgvector")
    user = {"user": "nobody"} if os.geteuid() == 0 else {}  # the server refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)

        def postgres(program, *arguments):
            command = [Path(programs, program), "--pgdata", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL, **user)

        postgres("initdb", "--username", "example", "--no-sync", "--no-locale")
        postgres("pg_ctl", "start", "--log", f"{folder}/log", "--options", f"-h 127.0.0.1 -p {port} -k {folder}")
        try:
            address = f"postgresql://example@127.0.0.1:{port}/postgres"
            printed = subprocess.check_output([sys.executable, EXAMPLE, address], text=True)
        finally:
            postgres("pg_ctl", "stop", "--mode", "immediate")
    length, recall = map(float, re.findall(r"\d+(?:\.\d+)?", printed))
    assert 10 <= length < 500 and recall >= 0.99
