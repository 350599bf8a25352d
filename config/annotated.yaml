# Every setting, with its default where it has one. An empty string is unset. See docs/settings.md.

name: orders-sink                   # required: each event's source
inputs: [orders]                    # NAME, TENANT/NAMESPACE/NAME or a full name
topicsPattern: ""                   # persistent://TENANT/NAMESPACE/REGEX. This or inputs is required
inputSpecs: {}                      # more inputs: {TOPIC: {}} or {PATTERN: {regexPattern: true}}
tenant: public
namespace: default
sourceSubscriptionName: ""          # TENANT/NAMESPACE/NAME if unset
sourceSubscriptionPosition: ""      # Latest or Earliest. If unset, Latest for inputs and Earliest for a pattern
processingGuarantees: ATLEAST_ONCE  # or ATMOST_ONCE
retainOrdering: false               # true keeps each partition in order
retainKeyOrdering: false            # true keeps each key in order
deadLetterTopic: ""                 # NAME-DLQ in each input's namespace if unset
onRejected: deadLetter              # or hold, which leaves the message unacked
maxMessageRetries: -1               # further rounds of retries before a dead letter; -1 for no limit
negativeAckRedeliveryDelayMs: 60000 # the pause between rounds of retries
maxBufferedBytes: 67108864
shutdownTimeoutMs: 25000
protobufDescriptorSet: ""           # a file, for topics with the older PROTOBUF schema

pulsar:
  serviceUrl: pulsar://localhost:6650 # pulsar+ssl:// for TLS. Several hosts take commas between them
  listenerName: ""
  tlsTrustCertsFilePath: ""         # the system's trust store if unset
  tlsCertificateFilePath: ""        # a client certificate, beside any authPlugin
  tlsKeyFilePath: ""
  tlsEnableHostnameVerification: true
  tlsAllowInsecureConnection: false # true trusts any certificate
  authPlugin: ""                    # AuthenticationToken, AuthenticationOAuth2, AuthenticationTls or AuthenticationBasic
  authParams: ""                    # such as file:///run/secrets/token

admin:
  listen: 127.0.0.1:9094            # /healthz, /readyz and /metrics

configs:
  eventBusName: orders              # required: a name or an ARN
  region: us-east-1                 # if unset: the ARN's, else the AWS default chain's
  endpoint: ""                      # for an emulator or a VPC endpoint

  # With no keys, the AWS default chain: variables, profiles, IRSA, Pod Identity, instance metadata.
  accessKeyId: ""
  secretAccessKey: ""               # either may be file:///PATH
  role: ""                          # arn:aws:iam::ACCOUNT:role/NAME, assumed with those credentials
  roleSessionName: pulsar-eventbridge-sink
  stsEndpoint: ""
  stsRegion: ""                     # the bus's region if unset

  # Also: schema_version, partition, publish_time, sequence_id, producer_name, key, properties. [] for none.
  metaDataField: event_time, message_id
  eventBusResourceName: ""          # goes into each event's resources
  omitNulls: false                  # true leaves out fields that are null, as the Java sink does

  # A batch leaves on the first of these. 0 or less is off, and EventBridge's limits always hold.
  batchMaxSize: 0
  batchMaxBytesSize: 0
  batchMaxTimeMs: 10
  batchPendingQueueSize: 1000
  maxInFlight: 256
  maxCallsPerSecond: ""             # a ceiling for this replica

  maxRetryCount: 100                # in one round
  intervalRetryTimeMs: 1000
