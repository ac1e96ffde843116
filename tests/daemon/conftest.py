import pytest

from rerunwatch.core.synthetic import encode
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.library import indexing
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.store.references import References
from tests.daemon.commands import commands, in_utc  # noqa: F401
from tests.daemon.product import Product
from tests.daemon.senders import SPOTS, HttpBroadcast, UdpBroadcast, pictures
from tests.daemon.servers import Mosquitto, Redis, SeaweedFS, Subscriber
from tests.daemon.tapes import scan, tape  # noqa: F401


@pytest.fixture(scope="session")
def spots(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spots")
    for name in SPOTS:
        encode(pictures(name), folder / f"{name}.mp4", "h264")
    return folder


@pytest.fixture(scope="session")
def prepared_spots(spots):
    requests = (indexing.Request(spots / f"{name}.mp4", name) for name in SPOTS)
    return [indexing.prepare(request, None, lambda *_: None) for request in requests]


@pytest.fixture
def redis_server(tmp_path):
    with Redis(tmp_path / "own-redis") as server:
        yield server


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "own-mosquitto") as server:
        yield server


@pytest.fixture
def s3_server(tmp_path, monkeypatch):
    if not SeaweedFS.is_installed():
        pytest.skip("needs SeaweedFS's weed")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with SeaweedFS(tmp_path / "own-seaweedfs") as server:
        yield server


@pytest.fixture
def subscriber(broker):
    with Subscriber(broker.port) as client:
        yield client


@pytest.fixture
def store(redis_server):
    with open_store(Settings(redis_url=redis_server.url)) as opened:
        yield opened


@pytest.fixture
def fresh(tmp_path):
    """The product with nothing set up."""
    with Product(tmp_path) as product:
        yield product


@pytest.fixture
def product(tmp_path, redis_server, broker, store, prepared_spots):
    """The product on servers of the test's own, with the spots in its library."""
    for prepared in prepared_spots:
        indexing.commit(References(store), prepared, None)
    with Product(tmp_path, redis_url=redis_server.url, mqtt_url=broker.url) as product:
        yield product


@pytest.fixture
def udp():
    with UdpBroadcast() as broadcast:
        yield broadcast


@pytest.fixture
def http():
    with HttpBroadcast() as broadcast:
        yield broadcast
