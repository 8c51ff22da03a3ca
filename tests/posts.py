"""A small project with labelled cases, a history and a query, whose rules a test chooses."""

import csv
import random
from datetime import datetime, timedelta

import yaml

SQL = """-- catalog_id: posts
-- version: 1.0.0
-- time: at
-- rows: history
SELECT id, "at", author, score FROM posts
"""
AUTHORS = """-- catalog_id: author
-- version: 1.0.0
SELECT bio, age FROM authors WHERE author = :author LIMIT 1
"""
SCHEMA = """CREATE TABLE posts (id BIGINT, "at" TIMESTAMP, author TEXT, score BIGINT);
CREATE TABLE authors (author TEXT PRIMARY KEY, bio TEXT, age BIGINT);
"""
WORDS = ["free", "FREE!", "freedom", "crypto", "hello", "ça va", "nice", "song", "10.0.0.1"]
PAST = {"past": {"of": "posts@1.0.0", "same": "author", "within": "2d"}}
EARLIER = {"earlier": {"of": "decisions", "same": "author", "within": "1d"}}


def write_csv(path, header, rows):
    path.parent.mkdir(exist_ok=True)
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(), *rows])


class Posts:
    """A project of 120 posts. One cannot be read, some have no label, and an author is missing."""

    def __init__(self, folder):
        rng, start = random.Random(1), datetime(2026, 1, 1)
        self.rows = [
            [n, start + timedelta(hours=n), f"a{rng.randrange(8)}", rng.randrange(100),
             " ".join(rng.sample(WORDS, rng.randint(1, 3))), rng.choice(["SPAM", "OK", "OK", ""])]
            for n in range(120)
        ]  # fmt: skip
        self.folder, self.path = folder, folder / "posts.playbook.yaml"
        write_csv(folder / "data/posts.csv", "id at author score", [x[:4] for x in self.rows])
        authors = [[f"a{n}", WORDS[n], n * 10] for n in range(7)]
        write_csv(folder / "data/authors.csv", "author bio age", authors)
        self.rows[7][3:] = "many", "free", ""
        self.write_cases()
        (folder / "catalog").mkdir()
        for name, sql in {"posts": SQL, "author": AUTHORS, "schema": SCHEMA}.items():
            (folder / f"catalog/{name}.sql").write_text(sql)
        (folder / "playbookc.toml").write_text('database = "data"\ncases = "cases.csv"\n')

    def write_cases(self):
        write_csv(self.folder / "cases.csv", "id now author score text expected_label", self.rows)

    def write(self, *rules, logic=None, **more):
        rules = [{"condition": x} if isinstance(x, str) else x for x in rules]
        rules = [{"rule_id": f"r{at}", "outcome": "SPAM"} | x for at, x in enumerate(rules)]
        types = {"id": "integer", "author": "string", "score": "integer", "text": "string"}
        playbook = {
            "use_case_id": "posts",
            "version": "1.0.0",
            "input_context": [{"field_name": x, "field_type": t} for x, t in types.items()],
            "labels": [{"label_id": "SPAM"}, {"label_id": "OK"}],
            "decision_logic": {"hard_rules": rules, "default_label": "OK"} | (logic or {}),
        }
        self.path.write_text(yaml.safe_dump(playbook | more))
        return self.path
