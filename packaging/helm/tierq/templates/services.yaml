# Clients call this one, which leads only to ready pods.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tierq.name" . }}
  labels: {{- include "tierq.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "tierq.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 9324, targetPort: api}
---
# This one gives each pod its name. Nodes must find each other before any of them is ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tierq.name" . }}-nodes
  labels: {{- include "tierq.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "tierq.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 9324, targetPort: api}
