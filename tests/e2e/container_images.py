"""Builds Docker images in the layouts of `docker save` and of OCI, with no container tool."""

import hashlib
import io
import json
import tarfile

FOLDER = (tarfile.DIRTYPE, "")
OCI = "application/vnd.oci.image"


def symlink(target):
    return (tarfile.SYMTYPE, target)


def hard_link(original):
    return (tarfile.LNKTYPE, original)


def layer_of(members):
    """A tar of {name: bytes, FOLDER or a link}, or of a list of such pairs."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                info.type, info.linkname = content
                archive.addfile(info)
            else:
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


def config_of(processor, variables=()):
    config = {"architecture": processor, "os": "linux", "rootfs": {"type": "layers"}}
    return json.dumps(config | {"config": {"Env": variables}}).encode()


def docker_files(*layers):
    """The files of the older layout of `docker save`, with the top layer first and the manifest last."""
    names = [f"{number}/layer.tar" for number in range(len(layers))]
    manifest = [{"Config": "config.json", "RepoTags": ["app:1"], "Layers": names}]
    files = dict(reversed(list(zip(names, layers, strict=True))))
    return files | {"config.json": config_of("amd64"), "manifest.json": json.dumps(manifest).encode()}


class Oci:
    """The files of an OCI layout. Its methods return descriptors."""

    def __init__(self):
        self.blobs = {}

    def blob(self, content, media_type):
        digest = hashlib.sha256(content).hexdigest()
        self.blobs[f"blobs/sha256/{digest}"] = content
        return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(content)}

    def image(self, *layers, processor="amd64", layer_type=f"{OCI}.layer.v1.tar", variables=()):
        manifest = {
            "config": self.blob(config_of(processor, variables), f"{OCI}.config.v1+json"),
            "layers": [self.blob(layer, layer_type) for layer in layers],
        }
        return self.blob(json.dumps(manifest).encode(), f"{OCI}.manifest.v1+json")

    def attestation(self):
        return self.image(
            b'{"predicate": {}}', processor="unknown", layer_type="application/vnd.in-toto+json"
        )

    def index(self, *manifests):
        return self.blob(json.dumps({"manifests": manifests}).encode(), f"{OCI}.index.v1+json")

    def files(self, *manifests):
        index = json.dumps({"schemaVersion": 2, "manifests": manifests}).encode()
        return self.blobs | {"index.json": index, "oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}
