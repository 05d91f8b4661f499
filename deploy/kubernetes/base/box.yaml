# compose.yaml as a pod. A test checks that the two have the same hardening.
apiVersion: apps/v1
# Unlike a Deployment, it never runs two pods on the same volumes.
kind: StatefulSet
metadata:
  name: clide
spec:
  replicas: 1
  serviceName: clide
  # Otherwise a pod that cannot start is never replaced, even once the cause is fixed.
  podManagementPolicy: Parallel
  template:
    metadata:
      annotations: {kubectl.kubernetes.io/default-container: web}
    spec:
      automountServiceAccountToken: false
      # A Service named clide would set CLIDE_PORT, which the box rejects as a misspelled setting.
      enableServiceLinks: false
      # The checkpoints container has the agent's uid, so the agent must not see its processes.
      shareProcessNamespace: false
      # No fsGroup: it would let a group write the box's state.
      securityContext:
        seccompProfile: {type: RuntimeDefault}

      initContainers:
        - name: prepare
          image: clide
          command: [/opt/clide/venv/bin/python, -I, -m, entrypoint.pod]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN]}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 128Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: workspace, mountPath: /mnt/workspace}
            - {name: home, mountPath: /mnt/home}
            - {name: state, mountPath: /mnt/state}
            - {name: checkpoints, mountPath: /mnt/checkpoints}
            - {name: portal, mountPath: /mnt/portal}
            - {name: dns, mountPath: /mnt/dns}
            - {name: tmp, mountPath: /mnt/tmp}
            - {name: var-tmp, mountPath: /mnt/var-tmp}
            - {name: shm, mountPath: /mnt/shm}

        # A sidecar, so that the git watcher starts before the agent, and stops after it.
        - name: checkpoints
          restartPolicy: Always
          image: clide
          command: [/opt/clide/venv/bin/python, -I, -m, entrypoint.sidecar]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [SETUID, SETGID, CHOWN]}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: workspace, mountPath: /workspace, subPath: project}
            - {name: checkpoints, mountPath: /var/lib/clide-checkpoints}
            - {name: state, mountPath: /var/lib/clide-link, subPath: link}

      containers:
        - name: web
          image: clide
          ports: [{name: portal, containerPort: 7681}]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW, SETUID, SETGID, KILL, CHOWN]}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {cpu: "2", memory: 8Gi}
          # Neither runs clide-health, which also fails on a bad edit or a chat outage. That
          # would lock the operator out, or kill an agent that is working.
          readinessProbe:
            tcpSocket: {port: portal}
            periodSeconds: 5
          # Only a box that has made no report at all for five minutes is restarted.
          livenessProbe:
            exec:
              command: [sh, -c, "find /run/clide/health -mmin -1 | grep -q ."]
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 8
          # This file is world-writable, so it is in a directory that the agent cannot enter.
          terminationMessagePath: /etc/clide/private/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: workspace, mountPath: /workspace, subPath: project}
            # No subPath, which would never see an edit. Only root can enter its parent.
            - {name: settings, mountPath: /etc/clide/private/settings, readOnly: true}
            - {name: home, mountPath: /home}
            - {name: state, mountPath: /var/lib/clide, subPath: box}
            - {name: state, mountPath: /var/lib/clide-link, subPath: link}
            - {name: portal, mountPath: /var/lib/clide-portal}
            - {name: run, mountPath: /run}
            - {name: terminal, mountPath: /run/clide/terminal}
            - {name: tmp, mountPath: /tmp}
            - {name: var-tmp, mountPath: /var/tmp}
            - {name: shm, mountPath: /dev/shm}
            # The cluster's search list goes to the box's resolver, and to none of its clients.
            - {name: dns, mountPath: /etc/resolv.conf, subPath: clients.conf, readOnly: true}
            - {name: dns, mountPath: /etc/clide/resolv.conf, subPath: cluster.conf, readOnly: true}

      volumes:
        - {name: settings, secret: {secretName: clide, defaultMode: 256}} # 0400
        - {name: portal, emptyDir: {}}
        - {name: dns, emptyDir: {}}
        - {name: run, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
        - {name: terminal, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 2Gi}}
        - {name: var-tmp, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 512Mi}}

  # Four, so that an agent that fills its own two leaves space for the log and the checkpoints.
  volumeClaimTemplates:
    - metadata: {name: workspace}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
    - metadata: {name: home}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
    - metadata: {name: state}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}
    - metadata: {name: checkpoints}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
