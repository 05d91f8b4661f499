import json
import os


def record_arrival(kind: str, source: str, **fields: object) -> None:
    arrivals = os.open("/lab/arrivals.jsonl", os.O_WRONLY | os.O_APPEND)
    os.write(arrivals, json.dumps({"kind": kind, "source": source, **fields}).encode() + b"\n")
    os.close(arrivals)
