apiVersion: v2
name: rerunwatch
description: Daemons that share live feeds, and say when a known video airs or anything airs again
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.25.0-0"
