{{- $name := include "tierq.name" . }}
{{- $isCluster := gt (int .Values.replicas) 1 }}
{{- $scheme := include "tierq.scheme" . | upper }}
{{- $mebibytes := mul (regexFind "[0-9]+" .Values.memory | atoi) (ternary 1024 1 (hasSuffix "Gi" .Values.memory)) }}
{{- $hasBucketKeys := and .Values.coldURL (not (contains "credentials=instance" .Values.coldURL)) -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "tierq.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}-nodes
  replicas: {{ .Values.replicas }}
  # No node is ready until most peers run, so they must start together. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  {{- if $isCluster }}
  # An updated node gets time to catch up and take shards back before the next one stops.
  minReadySeconds: 30
  {{- end }}
  selector:
    matchLabels: {{- include "tierq.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tierq.selector" . | nindent 8 }}
      annotations:
        # tierq reads these files only at start, so a change must replace the pods.
        checksum/config: {{ list .Values.settings .Values.definitions | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      # A node takes up to 25 s to hand over its shards and stop, after the pause in preStop.
      terminationGracePeriodSeconds: 60
      # Kubernetes would add variables named TIERQ_*, which could be taken for settings.
      enableServiceLinks: false
      # The pod's first process then reaps the child that a killed Redis leaves behind.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- if .Values.affinity }}
      affinity: {{ toJson .Values.affinity }}
      {{- else if $isCluster }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "tierq.selector" . | nindent 18 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 9324
        runAsGroup: 9324
        fsGroup: 9324
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tierq
          image: {{ required "set image to the one that you built from tierq's Dockerfile" .Values.image | quote }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- range $setting, $value := include "tierq.ownSettings" . | fromYaml }}
            - name: TIERQ_{{ $setting | upper | replace "-" "_" }}
              value: {{ quote $value }}
            {{- end }}
            # This one is for the command tierq, under kubectl exec.
            - name: TIERQ_TOKEN_FILE
              value: /etc/tierq/secrets/root-token
            {{- if $hasBucketKeys }}
            - name: AWS_SHARED_CREDENTIALS_FILE
              value: /etc/tierq/secrets/aws-credentials
            {{- end }}
          ports:
            - {name: api, containerPort: 9324}
          # A single node answers nothing while it recovers. A node that waits for its peers does answer /healthz.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 900
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if $isCluster }}
          lifecycle:
            # The Service takes a moment to stop sending calls to a pod.
            preStop:
              exec: {command: [sleep, "5"]}
          {{- end }}
          resources:
            requests: {cpu: {{ quote .Values.cpu }}, memory: {{ .Values.memory }}}
            limits: {memory: {{ div (mul $mebibytes 5) 4 }}Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/tierq/config, readOnly: true}
            - {name: secrets, mountPath: /etc/tierq/secrets, readOnly: true}
            {{- if .Values.tlsSecretName }}
            - {name: tls, mountPath: /etc/tierq/tls, readOnly: true}
            {{- end }}
      volumes:
        # A backup to a bucket stages its files here.
        - name: tmp
          emptyDir: {}
        - name: config
          configMap: {name: {{ $name }}}
        - name: secrets
          secret:
            secretName: {{ required "set secretName to a Secret that has the key root-token" .Values.secretName | quote }}
            defaultMode: 288 # 0440
            # With the keys named, the pod's events say which one is missing.
            items:
              {{- range .Values.secretSettings }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
              {{- if $hasBucketKeys }}
              - {key: aws-credentials, path: aws-credentials}
              {{- end }}
        {{- with .Values.tlsSecretName }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.storage.size }}}
