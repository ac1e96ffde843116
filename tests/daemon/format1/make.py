"""Made the files beside it: what the last release in format 1 stored.

Run it in a checkout of commit e5ab724, with that checkout's Python:

    PYTHONPATH=. python PATH/TO/make.py
"""

import gzip
import io
import shutil
import tempfile
from itertools import chain
from pathlib import Path

import msgspec

from rerunwatch.core.synthetic import encode
from tests.daemon.product import Product
from tests.daemon.senders import HttpBroadcast, pictures
from tests.daemon.servers import Redis, wait_for

HERE = Path(__file__).parent
NEW_COLA, TRAILER = (104, 8), (105, 8)


def video(target, *schedule):
    encode(chain.from_iterable(map(pictures, schedule)), target, "h264", options={"crf": "32"})
    return target


def use(product, folder):
    from rerunwatch.daemon.names import short_hash  # only that release has this module

    cola = video(folder / "cola.mp4", "cola")
    product.run("add", cola, "--title", "Fizz Cola", "--tag", "advertiser=Fizz")
    product.run("add", video(folder / "bank.mp4", "bank"))
    # "sale" is not in the library, so it is a rerun, and only the history knows it.
    live = video(io.BytesIO(), (1, 6), "cola", "sale", (2, 4), "bank", (3, 4), "sale", (4, 6))
    with HttpBroadcast() as broadcast:
        daemon = product.watch(f"one={broadcast.url}", started="Metrics")
        wait_for(broadcast.has_listener)
        broadcast.play(live.getvalue()).join()
        wait_for(lambda: product.json("blind-spells"))
        daemon.stop()
    undated = video(folder / "file.ts", (5, 4), TRAILER, (6, 4), TRAILER, (7, 4), "bank", (8, 4))
    product.run("watch", undated)
    product.run("add", video(cola, NEW_COLA))
    tape = video(folder / "tape.ts", (9, 4), NEW_COLA, (10, 4))
    product.run("scan", tape, "--store", "--feed", "tape", "--start", "2024-03-01 12:00Z")
    product.run("repeats")
    product.run("export", HERE / "backup")
    [first] = product.json("airings", "--reference", "cola", "--feed", "one")
    for clip in list((HERE / "proof/clips").iterdir()):
        if clip.stem != short_hash(first["id"]):  # one is enough, as they are large
            clip.unlink()


def commands_for(client, key):
    match client.type(key):
        case b"string":
            yield "SET", key, client.get(key)
        case b"set":
            yield "SADD", key, *client.smembers(key)
        case b"hash":
            yield "HSET", key, *chain(*client.hgetall(key).items())
        case b"zset":
            for member, score in client.zrange(key, 0, -1, withscores=True):
                yield "ZADD", key, score, member
        case _:
            for id, fields in client.xrange(key):
                yield "XADD", key, id, *chain(*fields.items())


def main():
    with tempfile.TemporaryDirectory() as name, Redis(Path(name, "redis")) as server:
        settings = {"redis_url": server.url, "proof_dir": HERE / "proof", "clips": True}
        shutil.rmtree(HERE / "proof", ignore_errors=True)
        with Product(Path(name), **settings) as product:
            use(product, Path(name))
        client = server.client()
        lasting = [key for key in sorted(client.keys()) if client.ttl(key) == -1]
        # As commands, since no other release of Redis need read this one's files.
        commands = [command for key in lasting for command in commands_for(client, key)]
        (HERE / "store.msgpack.gz").write_bytes(gzip.compress(msgspec.msgpack.encode(commands)))


if __name__ == "__main__":
    main()
