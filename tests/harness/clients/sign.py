"""Prints the Authorization header that botocore gives a request to Lambda in eu-west-1."""

import json
import sys

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

asked = json.loads(sys.argv[1])
headers = asked["headers"] | {"x-amz-date": asked["time"]}
request = AWSRequest("POST", asked["url"], headers, asked["body"].encode())
request.context["timestamp"] = asked["time"]
auth = SigV4Auth(Credentials("dummy", "dummy"), "lambda", "eu-west-1")
signature = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
names = auth.signed_headers(auth.headers_to_sign(request))
print(f"AWS4-HMAC-SHA256 Credential={auth.scope(request)}, SignedHeaders={names}, Signature={signature}")
