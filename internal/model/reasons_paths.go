package model

// The reason codes of the paths into and out of the apiserver, which docs/reference/reason-codes.md explains.
const (
	// tunnel, with request: logs
	ReasonKubeletsAnswer            = "KubeletsAnswer"
	ReasonKubeletServingCertificate = "KubeletServingCertificate"
	ReasonKubeletRejectsAPIServer   = "KubeletRejectsAPIServer"
	ReasonKubeletUnreachable        = "KubeletUnreachable"

	// discovery
	ReasonFrontProxyRejected = "FrontProxyRejected"

	// apiserver
	ReasonNoAPIServerEndpoints     = "NoAPIServerEndpoints"
	ReasonStaleAPIServerEndpoint   = "StaleAPIServerEndpoint"
	ReasonPodsRejectAPIServer      = "PodsRejectAPIServer"
	ReasonDifferentClusters        = "DifferentClusters"
	ReasonStorageDiverged          = "StorageDiverged"
	ReasonServiceAccountKeysDiffer = "ServiceAccountKeysDiffer"
	ReasonIssuersDiffer            = "IssuersDiffer"
	ReasonCredentialsDiffer        = "CredentialsDiffer"
	ReasonVersionSkew              = "VersionSkew"
)
