apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}
clusterDomain: cluster.local
clusterDNS: [198.51.100.138]
# The disk, the swap and the OOM score are those of the machine outside.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
failSwapOn: false
oomScoreAdj: 0
# By default an edited Secret takes over a minute to show.
syncFrequency: 3s
