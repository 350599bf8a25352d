name: orders-sink
inputs: [orders]
configs:
  region: us-east-1
  eventBusName: orders
