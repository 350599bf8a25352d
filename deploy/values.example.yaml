image:
  repository: registry.example.com/pulsar-eventbridge-sink
settings:
  inputs: [orders]
  pulsar:
    serviceUrl: pulsar://pulsar-broker:6650
  configs:
    region: us-east-1
    eventBusName: orders
