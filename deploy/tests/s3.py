"""SeaweedFS, as an S3 server that every host reaches."""

import json
import os
import secrets
import shutil
from contextlib import contextmanager

import s3fs
from network import HUB
from processes import background, http_status, wait_for

ENDPOINT, REGION, BUCKET = f"http://{HUB}:8333", "us-east-1", "bucket"
KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": secrets.token_hex()}


@contextmanager
def s3_server(folder):
    key, secret = KEYS.values()
    identity = {"name": "test", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    (config := folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
    # It makes sockets in /tmp, named after its ports, which another server on this machine could share.
    program = os.path.realpath(shutil.which("weed"))
    own_tmp = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/tmp", "--unshare-pid", "--die-with-parent"]
    own_tmp += ["--bind", folder, folder, "--ro-bind", program, program]
    command = [program, "server", f"-dir={folder}", f"-ip={HUB}", "-master.telemetry=false", "-volume.minFreeSpace=0"]
    command += ["-volume.max=50", "-master.volumeSizeLimitMB=64", "-s3", f"-s3.config={config}", "-s3.port.iceberg=0"]
    command += ["-master.peers=none"]  # or it waits for an election
    with background(folder / "s3.log", *own_tmp, *command, cwd=folder):
        wait_for("the S3 server", lambda: http_status(ENDPOINT))
        files = s3fs.S3FileSystem(key=key, secret=secret, endpoint_url=ENDPOINT, client_kwargs={"region_name": REGION})
        files.mkdir(BUCKET)
        yield files
