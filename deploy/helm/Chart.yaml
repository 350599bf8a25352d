apiVersion: v2
name: pulsar-eventbridge-sink
description: Moves messages from Apache Pulsar to EventBridge without losing any
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
