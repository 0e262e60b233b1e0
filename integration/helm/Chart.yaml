apiVersion: v2
name: streamsort
description: Puts out-of-order logs and events back in order, sorts more than fits in memory, and ranks the top K of each window
type: application
version: 0.2.0
appVersion: 0.2.0
