"""Sends one CloudEvent with Alibaba's official SDK, and prints how many entries failed."""

import json
import sys

from alibabacloud_eventbridge import models
from alibabacloud_eventbridge.client import Client

asked = json.loads(sys.argv[1])
attributes = asked["event"]
attributes["data"] = json.dumps(attributes["data"]).encode()
event = models.CloudEvent(**attributes, extensions={"aliyuneventbusname": "orders"})
config = models.Config(access_key_id="dummy", access_key_secret="dummy", endpoint=asked["host"])
config.no_proxy = "127.0.0.1"
print(Client(config).put_events([event]).failed_entry_count)
