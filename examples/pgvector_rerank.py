"""Chi-square search over PostgreSQL and pgvector, which has no such metric.

Usage: pgvector_rerank.py CONNECTION_STRING

pgvector holds the embeddings and proposes rows. `MetricIndex.attach` finds how many to ask for, and re-ranks them.
The table is temporary, so nothing stays in the database.
"""

import sys

import numpy as np
import psycopg

import cbir_faiss as cbir


class Table:
    """All that `attach` needs is FAISS's `search`: distances and labels, padded with −1."""

    def __init__(self, connection: psycopg.Connection) -> None:
        self.connection = connection

    def search(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        distances, labels = np.full((len(queries), k), np.inf, np.float32), np.full((len(queries), k), -1)
        for number, query in enumerate(queries):
            sql = "SELECT embedding <-> %s::vector AS distance, id FROM histograms ORDER BY distance LIMIT %s"
            found = self.connection.execute(sql, (str(query.tolist()), k)).fetchall()
            distances[number, : len(found)], labels[number, : len(found)] = np.reshape(found, (-1, 2)).T
        return distances, labels


random = np.random.default_rng(0)
histograms = random.dirichlet(np.full(8, 0.3), 5_050) @ random.dirichlet(np.full(32, 0.2), 8)
queries, rows, ids = histograms[:50], histograms[50:], 7 * np.arange(5_000)
metric = cbir.get_metric("chi-square")
embedded = metric.embed(rows)

with psycopg.connect(sys.argv[1], autocommit=True) as connection:
    connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
    connection.execute(f"CREATE TEMP TABLE histograms (id bigint PRIMARY KEY, embedding vector({embedded.shape[1]}))")
    with connection.cursor().copy("COPY histograms FROM STDIN") as copy:
        for label, row in zip(ids.tolist(), embedded.tolist(), strict=True):
            copy.write_row((label, str(row)))
    connection.execute("CREATE INDEX ON histograms USING hnsw (embedding vector_l2_ops)")
    connection.execute("SET hnsw.iterative_scan = strict_order")  # or it returns no more than hnsw.ef_search rows

    index = cbir.MetricIndex.attach(Table(connection), metric, rows, ids=ids)
    found, exact = index.search(queries, 10)[1], index.search(queries, 10, exact=True)[1]
    recall = np.mean([np.isin(one, truth).mean() for one, truth in zip(found, exact, strict=True)])
    print(f"It re-ranks {index.shortlist.settings.efforts[10].length} rows or more, for a recall of {recall:.3f}.")
