# A machine with Debian's containerd. Kubernetes' own programs are mounted at /tools.
FROM clide-lab AS node
RUN --mount=type=secret,id=extra_ca \
    with-extra-ca apt-install catatonit containerd containernetworking-plugins iptables procps runc
ENV PATH=$PATH:/tools/bin KUBECONFIG=/etc/kubernetes/super-admin.conf
COPY containerd.toml /etc/containerd/config.toml
COPY network.conflist /etc/cni/net.d/
COPY kubelet.yaml add-ons.yaml /etc/node/
COPY --chmod=755 start-cluster /usr/local/bin/
# An overlay cannot lie on another.
VOLUME /var/lib/containerd /var/lib/kubelet /disks

# Holds a pod's namespaces.
FROM scratch AS node-pause
COPY --from=node /usr/bin/catatonit /
ENTRYPOINT ["/catatonit", "-P"]
