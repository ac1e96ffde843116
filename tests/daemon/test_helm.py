"""The Helm chart, against the real programs. docs/how-to/kubernetes.md lists what these need."""

import base64
import contextlib
import json
import os
import subprocess
import tomllib

import pytest
import trustme
import yaml

from rerunwatch.daemon.app.signals import STOP_DEADLINE_S
from rerunwatch.daemon.config.feed_list import resolve_feeds
from rerunwatch.daemon.config.settings import load_settings
from rerunwatch.daemon.servers.private import free_port
from tests.daemon.product import Product
from tests.daemon.senders import channel
from tests.daemon.servers import wait_for
from tests.daemon.test_deployment import ROOT, run, serving

pytestmark = pytest.mark.slow
CHART = ROOT / "docker/helm"
LEAST = {"redis_url": "redis://redis:6379/0", "mqtt_url": "mqtt://broker", "feeds": ["a=http://h/"]}
MOST = {
    "settings": {
        **LEAST,
        "feeds": [
            'Café "1"=http://user:s3cret@h/?a=1&b=2',
            {"url": "udp://239.0.0.1:1234", "name": "two", "service": 4164, "history": False},
        ],
        "dayparts": {"prime time": "19:00-23:00"},
        "history_mb": 10_000_000,
        "skim": False,
        "handover_s": 0,
        "proof_dir": "s3://bucket/proof",
        "archive": "s3://bucket/archive",
        "http_cert_file": "/tls/both.pem",
    },
    "secretName": "passwords",
    "persistence": {"enabled": False},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True, "labels": {"release": "prometheus"}},
    "extraVolumes": [{"name": "tls", "secret": {"secretName": "tls"}}],
    "extraVolumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    "podAnnotations": {"a": "b"},
    "tolerations": [{"operator": "Exists"}],
}


def helm(*arguments, values):
    command = ["helm", *arguments, CHART, "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values):
    """By kind. Of the two services, it gives the one for the pods."""
    result = helm("template", "tv", values=values)
    assert result.returncode == 0, result.stderr
    return {each["kind"]: each for each in yaml.safe_load_all(result.stdout)}, result.stdout


def pod_environment(objects, root):
    """With the settings mounted, and each of its paths below this folder."""
    (root / "etc/rerunwatch").mkdir(parents=True)
    for name, text in objects["Secret"]["data"].items():
        (root / "etc/rerunwatch" / name).write_bytes(base64.b64decode(text))
    [container] = objects["StatefulSet"]["spec"]["template"]["spec"]["containers"]
    given = {each["name"]: each.get("value", "tv-rerunwatch-0") for each in container["env"]}
    return {name: f"{root}{v}" if v.startswith("/") else v for name, v in given.items()}


def test_the_chart_passes_lint_and_refuses_mistakes():
    for values in {}, MOST:
        assert helm("lint", "--strict", values=values).returncode == 0
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    for values, cause in [
        ({"settings": LEAST | {"redis_url": ""}}, "set settings.redis_url"),
        ({"settings": LEAST | {"feeds": []}}, "set settings.feeds"),
        ({"settings": LEAST | {"name": "all-alike"}}, "name"),
        ({"settings": LEAST | {"archive": "s3://key:secret@bucket"}}, "archive"),
        ({"settings": LEAST | {"archive": "/data/archive"}}, "that all pods share"),
        ({"settings": LEAST, "replica": 2}, "replica"),
    ]:
        refusal = helm("template", values=values)
        assert refusal.returncode
        assert cause in refusal.stderr


def test_the_product_reads_the_rendered_settings(tmp_path, monkeypatch):
    objects, text = render(MOST)
    for name, value in pod_environment(objects, tmp_path).items():
        monkeypatch.setenv(name, value)
    settings = load_settings()
    feeds = resolve_feeds(settings.feeds, None)
    assert [(f.name, f.service, f.history) for f in feeds] == [
        ('Café "1"', None, None),
        ("two", "4164", False),
    ]
    assert (settings.pool, settings.max_feeds, settings.skim) == ("default/tv", 500, False)
    assert (settings.proof_dir, settings.history_mb) == ("s3://bucket/proof", 1e7)
    assert settings.archive == "s3://bucket/archive"
    assert "s3cret" not in text
    rules = yaml.safe_load((ROOT / "monitoring/alerts.yml").read_text())
    assert objects["PrometheusRule"]["spec"] == rules
    monitor, labels = objects["ServiceMonitor"]["spec"], objects["Service"]["metadata"]["labels"]
    assert monitor["selector"]["matchLabels"].items() <= labels.items()
    assert labels[monitor["jobLabel"]] == "rerunwatch"
    pod = objects["StatefulSet"]["spec"]["template"]["spec"]
    assert pod["terminationGracePeriodSeconds"] > settings.handover_s + STOP_DEADLINE_S


@pytest.fixture
def kubectl(tmp_path):
    """Of an API server on loopback. It has no nodes, so nothing runs."""
    etcd, peers, port = free_port(), free_port(), free_port()
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        key := tmp_path / "key.pem"
    )
    (tmp_path / "tokens").write_text("made-up,admin,1,system:masters\n")
    command = [
        *("kubectl", f"--server=https://127.0.0.1:{port}", "--token=made-up"),
        *(f"--certificate-authority={tmp_path}/ca.pem", f"--cache-dir={tmp_path}/cache"),
        f"--kubeconfig={os.devnull}",
    ]

    def kubectl(*arguments, given=None):
        return subprocess.run([*command, *arguments], input=given, capture_output=True, text=True)

    with contextlib.ExitStack() as stack:
        urls = f"--listen-client-urls=http://127.0.0.1:{etcd}", f"--data-dir={tmp_path}/etcd"
        urls += (f"--advertise-client-urls=http://127.0.0.1:{etcd}", "--log-level=error")
        urls += (f"--listen-peer-urls=http://127.0.0.1:{peers}",)
        stack.enter_context(serving(etcd, "etcd", *urls))
        flags = {
            "etcd-servers": f"http://127.0.0.1:{etcd}",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.0.0.0/24",
            "tls-cert-file": key,
            "tls-private-key-file": key,
            "token-auth-file": tmp_path / "tokens",
            "service-account-issuer": "tests",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "disable-admission-plugins": "ServiceAccount",  # no controller makes the default one
        }
        arguments = (f"--{name}={value}" for name, value in flags.items())
        stack.enter_context(serving(port, "kube-apiserver", *arguments))
        wait_for(lambda: kubectl("get", "--raw=/readyz").stdout == "ok", 120)
        yield kubectl


def stand_in_for(kind):
    """The Prometheus operator's definition of a kind, but without its fields."""
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [version | {"schema": {"openAPIV3Schema": anything}}],
        },
    }


@pytest.mark.timeout(600)
def test_an_api_server_accepts_the_chart_and_its_pods_as_restricted(kubectl):
    def create(namespace, text):
        strict = "--validate=strict", "--warnings-as-errors", "--dry-run=server"
        return kubectl("create", "--namespace", namespace, *strict, "-f", "-", given=text)

    for kind in "ServiceMonitor", "PrometheusRule":
        assert kubectl("create", "-f", "-", given=json.dumps(stand_in_for(kind))).returncode == 0
    assert kubectl("wait", "--for=condition=Established", "crd", "--all").returncode == 0
    assert kubectl("create", "namespace", "strict").returncode == 0
    label = "pod-security.kubernetes.io/enforce=restricted"
    assert kubectl("label", "namespace", "strict", label).returncode == 0
    for values in {"settings": LEAST}, MOST, {"settings": LEAST, "hostNetwork": True}:
        objects, text = render(values)
        spec = objects["StatefulSet"]["spec"]
        pod = {"apiVersion": "v1", "kind": "Pod", **spec["template"]}
        pod["metadata"]["name"] = "pod"
        for claim in spec.get("volumeClaimTemplates", ()):  # as the controller adds them
            name = claim["metadata"]["name"]
            pod["spec"]["volumes"] += [{"name": name, "persistentVolumeClaim": {"claimName": name}}]
        if on_host := "hostNetwork" in values:
            assert "violates PodSecurity" in create("strict", json.dumps(pod)).stderr
        result = create("default" if on_host else "strict", f"{text}\n---\n{json.dumps(pod)}")
        assert result.returncode == 0, result.stderr
        assert result.stdout.count("created") == text.count("\nkind: ") + 1


def test_the_daemon_works_as_the_pods_user_with_only_its_writable_folders(
    redis_server, broker, subscriber, http, spots, tmp_path, tmp_path_factory
):
    servers = {"redis_url": redis_server.url, "mqtt_url": broker.url}
    objects, _ = render({"settings": servers | {"feeds": [f"one={http.url}"], "clips": True}})
    pod = objects["StatefulSet"]["spec"]["template"]["spec"]
    root = tmp_path_factory.mktemp("pod")  # short, as the path of a socket in TMPDIR has to be
    environment = pod_environment(objects, root) | {"RERUNWATCH_HTTP": "127.0.0.1:0"}
    environment |= {"TMPDIR": f"{root}/tmp", "HOME": "/nonexistent", "PATH": os.environ["PATH"]}
    [container], user = pod["containers"], pod["securityContext"]["runAsUser"]
    writable = [f"{root}{m['mountPath']}" for m in container["volumeMounts"] if "readOnly" not in m]
    script = [f"mkdir -p {each} && mount --bind {each} {each}" for each in writable]
    script += [f"mount -o remount,bind,ro $(stat -c %m {each})" for each in ("/", "/tmp", root)]
    script += [f'exec unshare --map-user={user} --map-group={user} setpriv --no-new-privs "$@"']
    with Product(tmp_path) as product:
        product.launcher = [
            *("env", "-i", *map("=".join, environment.items())),
            *("unshare", "--map-root-user", "--mount", "sh", "-ec", "\n".join(script), "-"),
        ]
        assert run(*product.launcher, "id", "-u") == f"{user}\n"
        run(*product.launcher, "sh", "-c", f"! touch {root}/file")
        product.run("add", spots / "cola.mp4")
        daemon = product.watch()
        wait_for(http.has_listener)
        http.play(channel((1, 2), "cola", (2, 30)), speed=2)
        [airing] = wait_for(lambda: subscriber.on("one/airing", type="end", complete=True))
        for probe in "startupProbe", "livenessProbe", "readinessProbe":
            assert daemon.get(container[probe]["httpGet"]["path"])[0] == 200
        wait_for(lambda: list(root.glob("data/proof/clips/*.ts")))
        product.run("evidence", airing["id"], "--out", root / "tmp/evidence")
        assert {path.suffix for path in (root / "tmp/evidence").iterdir()} == {".pdf", ".mp4"}
        daemon.stop()
        assert "Cannot" not in daemon.log
