apiVersion: 1
providers:
  - name: rerunwatch
    type: file
    options:
      path: /etc/grafana/dashboards
