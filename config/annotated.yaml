# yaml-language-server: $schema=settings.schema.json
# This file lists every key with its default. An empty string means that the key is unset.

# The sink's tenant. It is part of the subscription's default name and a label of the metrics, and does not affect the
# names of topics.
tenant: public
# The sink's namespace. It is part of the subscription's default name and a label of the metrics, and does not affect
# the names of topics.
namespace: default
# The sink's name, which is each event's source unless a template sets another. It is required, and on AWS a source may
# not start with `aws.`.
name: "orders-sink"
# The topics to read, partitioned or not. A short name such as `orders` means a topic in `public/default`. The sink
# needs at least one topic or pattern. A non-persistent topic needs `processingGuarantees: ATMOST_ONCE`.
inputs: ["orders"]
# A pattern of topics to read, written as `persistent://TENANT/NAMESPACE/REGEX`. The regular expression must match a
# topic's whole name. The sink leaves out Pulsar's system topics, and the topics that the sink writes to.
topicsPattern: ""
# Further inputs, as a map from each topic's name to that input's settings. With `regexPattern: true`, the name is a
# pattern. An input's `consumerProperties` change its subscription.
inputSpecs: {}
# The name of the Pulsar subscription. Replicas with the same subscription share the messages. If unset, the name is
# `TENANT/NAMESPACE/NAME`.
sourceSubscriptionName: ""
# The position at which a new subscription starts. If unset, it is `Latest` for a named topic and `Earliest` for a
# pattern. A topic, partition or subscription that appears while the sink runs always starts at `Earliest`. The possible
# values are `Latest` and `Earliest`.
sourceSubscriptionPosition: ""
# The delivery guarantee. `ATLEAST_ONCE` acks a message after its events are accepted, so a kill can repeat events.
# `ATMOST_ONCE` acks before sending, so a kill can lose messages. The sink refuses to start with `EFFECTIVELY_ONCE`. The
# possible values are `ATLEAST_ONCE`, `ATMOST_ONCE` and `EFFECTIVELY_ONCE`.
processingGuarantees: ATLEAST_ONCE
# Whether the sink sends the messages of each partition in order, on a Failover subscription.
retainOrdering: false
# Whether the sink sends the messages of each key in order, on a Key_Shared subscription. If `retainOrdering` is also
# set, that setting counts.
retainKeyOrdering: false
# The topic that stores dead letters. If unset, it is `NAME-DLQ` in each input's namespace.
deadLetterTopic: ""
# The topic in which the sink parks the messages of stuck events. If unset, it is `NAME-RETRY` in the dead-letter
# topic's namespace.
retryTopic: ""
# What the sink does with a rejected message. `deadLetter` stores a dead letter and acks the message. `hold` leaves the
# message unacked, and stores no dead letter. The possible values are `deadLetter` and `hold`.
onRejected: deadLetter
# What the sink does with a message that matches no route. `ack` filters the message out, and `deadLetter` rejects the
# message, which keeps it as a dead letter. The possible values are `ack` and `deadLetter`.
onUnmatched: ack
# How many further series of retries an event gets after its first series, or -1 for no limit. When the last series has
# failed, the event is rejected, so with a limit a long outage makes dead letters. For a parked event, the sink converts
# the limit to a time.
maxMessageRetries: -1
# The pause between two series of retries, in milliseconds. Despite the setting's name, the event waits in memory and
# Pulsar does not redeliver its message.
negativeAckRedeliveryDelayMs: 60000
# The size in bytes of the buffer for messages that the sink has received and not yet finished with. What does not fit
# waits in Pulsar. The process needs more memory than this.
maxBufferedBytes: 67108864
# The longest time that a drain may take, in milliseconds. After that time the sink exits with 1, and Pulsar redelivers
# the unacked messages.
shutdownTimeoutMs: 25000
# The path of a file of Protobuf descriptors. The sink needs the file only for topics with the older PROTOBUF schema.
protobufDescriptorSet: ""
# A jq program that reshapes, drops or splits the data of each message before any route sees the data. It may be
# `file:///PATH`.
transform: ""
# The secret of the function `hmac` in transforms. It may be `file:///PATH`, which the sink reads at start and at each
# reload.
hashKey: ""
# The form of the JSON that Protobuf payloads become.
protobuf:
  # The names of fields. `camelCase` is Protobuf's canonical JSON, and `original` keeps the names of the `.proto` file.
  # The possible values are `camelCase` and `original`.
  fieldNames: camelCase
  # The form of 64-bit integers. `string` is Protobuf's canonical JSON. With `number`, a pattern's `numeric` can match
  # them. The possible values are `string` and `number`.
  int64: string
# The schema registry by which the sink decodes payloads from Kafka clients.
schemaRegistry:
  # The registry's address, such as `https://registry.example:8081`. If unset, the sink uses no registry.
  url: ""
  # The user name, or the API key, for HTTP's Basic authentication. It may be `file:///PATH`.
  username: ""
  # The password, or the API secret, that goes with `username`. It may be `file:///PATH`.
  password: ""
  # A bearer token, in place of `username` and `password`. It may be `file:///PATH`.
  token: ""
  # The path of a PEM file of certificates to trust for the registry, besides the system's.
  tlsTrustCertsFilePath: ""
# The connection to the Pulsar cluster.
pulsar:
  # The cluster's address, as `pulsar://HOST:PORT`, or as `pulsar+ssl://HOST:PORT` for TLS. The address may list several
  # hosts with commas between them, and the sink uses the first host that answers.
  serviceUrl: pulsar://localhost:6650
  # The address of the cluster's admin API, as `http://HOST:PORT` or `https://HOST:PORT`. Only the command `status` uses
  # it. If unset, it is port 8080 on the host of `serviceUrl`, or port 8443 with TLS.
  webServiceUrl: ""
  # The name of the advertised listener through which the sink connects to the brokers. If unset, the brokers choose the
  # listener.
  listenerName: ""
  # The method of authentication: `AuthenticationToken`, `AuthenticationOAuth2`, `AuthenticationTls` or
  # `AuthenticationBasic`. If unset, the sink does not authenticate.
  authPlugin: ""
  # The credentials for `authPlugin`, such as `file:///run/secrets/token`. Their form depends on the plugin.
  authParams: ""
  # The path of a PEM file of the certificates to trust for the brokers. If unset, the sink trusts the system's
  # certificates.
  tlsTrustCertsFilePath: ""
  # The path of a client certificate in PEM, for a cluster that asks for a certificate as well as a token. Set it
  # together with `tlsKeyFilePath`.
  tlsCertificateFilePath: ""
  # The path of the client certificate's private key, in unencrypted PEM.
  tlsKeyFilePath: ""
  # Whether a broker's certificate must have the broker's host name. With `false`, the sink accepts a trusted
  # certificate of any name.
  tlsEnableHostnameVerification: true
  # Whether the sink accepts any certificate from a broker, whatever its issuer and its name.
  tlsAllowInsecureConnection: false
  # The RSA keys for encrypted messages, as a map from each key's name to `file:///PATH` of its private key in PEM.
  decryptionKeys: {}
# The sink's HTTP server for health checks and metrics.
admin:
  # The address, as `HOST:PORT`, at which the sink serves `/healthz`, `/readyz`, `/metrics`, `/status` and `/events`.
  # The commands `health`, `status` and `events` connect to this address.
  listen: 127.0.0.1:9094
# The target named `default`. A target is a bus together with the settings for sending to it.
configs:
  # The cloud that the bus is in. Targets compares the services. The possible values are `aws` and `alibaba`.
  type: aws
  # The bus's name, or on AWS its ARN. It is required for every target that gets events. An `event-busv2` ARN selects
  # the v2 API.
  eventBusName: "orders"
  # The id of a global endpoint to send through, such as `abcde.veo`. It works only with a Classic bus.
  endpointId: ""
  # Whether the sink acks a message only after the bus check has confirmed that the Classic bus exists. With `false`, a
  # missing bus loses events without any error.
  checkBus: true
  # The number of the Alibaba Cloud account, in quotes. On Alibaba Cloud it is required, unless `endpoint` is set.
  accountId: ""
  # The STS token that goes with temporary keys on Alibaba Cloud. It may be `file:///PATH`.
  securityToken: ""
  # The format of the events: the sink's own, or CloudEvents. If unset, it is `pulsar` on AWS and `cloudevents` on
  # Alibaba Cloud. The possible values are `pulsar` and `cloudevents`.
  format: ""
  # Whether the sink rejects a CloudEvent that breaks the CloudEvents specification.
  validateEventSpec: true
  # The path of an xRegistry document. The sink rejects a CloudEvent that fits none of the document's definitions.
  registry: ""
  # The sources and detail types that the target may send. The sink rejects any other event. If unset, every source and
  # type is allowed.
  allowedEventSources: ""
  # Whether the sink rejects an event whose source matches no enabled rule of the bus. It works only on Alibaba Cloud.
  validateEventSource: false
  # Whether the sink rejects an event unless an enabled rule of the bus matches both its source and its type. It works
  # only on Alibaba Cloud.
  validateEventType: false
  # How long the sink caches the bus's rules for `validateEventSource` and `validateEventType`, in milliseconds.
  eventSourceCacheTtl: 300000
  # The code of the region to call, such as `us-east-1`. If unset on AWS, the region comes from a target's bus ARN, or
  # else from the AWS default chain.
  region: "us-east-1"
  # The id of the access key. It may be `file:///PATH`. Set it together with `secretAccessKey`, or leave both unset to
  # take credentials from the environment.
  accessKeyId: ""
  # The secret of the access key in `accessKeyId`. It may be `file:///PATH`.
  secretAccessKey: ""
  # The ARN of an IAM role that the sink assumes, using the access key or the environment's credentials. It works only
  # on AWS.
  role: ""
  # The external id that the sink gives when it assumes `role`, for a role whose trust policy asks for one.
  externalId: ""
  # The session name that the sink gives when it assumes a role.
  roleSessionName: pulsar-eventbridge-sink
  # The URL of the Security Token Service (STS) at which the sink assumes a role. If unset, the sink uses the cloud's
  # usual address.
  stsEndpoint: ""
  # The AWS region whose STS the sink calls to assume `role`. If unset, it is the same as `region`.
  stsRegion: ""
  # A template for the event's source.
  source: ""
  # A template for the event's detail type, which in a CloudEvent is `type`.
  detailType: ""
  # A template for a CloudEvent's `subject`. It needs a target that sends CloudEvents.
  subject: ""
  # A template for the event's time, which must give an RFC 3339 time or milliseconds since 1970.
  time: ""
  # A template for the event's whole detail, or for a CloudEvent's data.
  inputTemplate: ""
  # The text, usually an ARN, that each event has as its only resource. It works only on AWS.
  eventBusResourceName: ""
  # The fields of the message's metadata that the detail has beside `data`, in the format `pulsar`. Write `[]` for no
  # fields.
  metaDataField: event_time,message_id
  # The most events that may wait in the target's queue for their first call. It must be greater than `batchMaxSize`.
  batchPendingQueueSize: 1000
  # The most events in one call. With 0 or less, the service's limit applies.
  batchMaxSize: 0
  # The most bytes in one call. A larger event gets a call to itself. With 0 or less, the service's limit applies.
  batchMaxBytesSize: 0
  # How long an event waits for others to share its call, in milliseconds. If unset, an event is sent at once under a
  # light load, and otherwise waits up to 10 ms. With 0 or less, the event waits until the call is full, the buffer is
  # full or the sink stops.
  batchMaxTimeMs: ""
  # The URL at which the sink calls EventBridge, for an emulator or a VPC endpoint. If unset, the sink uses the
  # service's usual address.
  endpoint: ""
  # The most calls to this target that one replica has in flight at once. If unset, the sink allows 256 to 1,024, by how
  # far away the bus is.
  maxInFlight: ""
  # The most calls that one replica makes to this destination in a second. Set it to leave part of a quota to other
  # callers. If unset, there is no fixed limit.
  maxCallsPerSecond: ""
  # The number of retries in one series of retries. Only a transient failure uses up a retry.
  maxRetryCount: 100
  # The wait between two retries of a series, in milliseconds. Each wait varies at random by up to 20%.
  intervalRetryTimeMs: 1000
  # Whether the sink leaves out every field of `data` that is null, at any depth. Nulls in arrays stay.
  omitNulls: false
  # The target's claim check, which stores the detail of a large event in S3. It works only on AWS.
  claimCheck: null
# Further targets, as a map from each target's name to its settings. These targets inherit nothing from `configs`.
targets: {}
# The routes, which say which messages go to which targets, and what their events look like. With no routes, every
# message goes to the target `default`.
routes: []
# The subscriptions to the sink's own events, such as `SinkStarted`.
events: []
