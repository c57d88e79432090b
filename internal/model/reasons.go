package model

// The reason codes of probes, which docs/reference/reason-codes.md explains. Those of workloads and resources also make reasons
// from the name of a kind, such as "DeploymentUnhealthy".
const (
	// Any probe
	ReasonNotProbedYet       = "NotProbedYet"
	ReasonUnconfirmed        = "Unconfirmed"
	ReasonInternalPathDown   = "InternalPathDown"
	ReasonNotPermitted       = "NotPermitted"
	ReasonUnauthorized       = "Unauthorized"
	ReasonCredentialUnusable = "CredentialUnusable"
	ReasonNoTimeLeft         = "NoTimeLeft"
	ReasonThrottled          = "Throttled"
	ReasonReplyTooLarge      = "ReplyTooLarge"
	ReasonReadFailed         = "ReadFailed"
	ReasonStale              = "Stale"
	ReasonProbeCrashed       = "ProbeCrashed"
	ReasonIntermittent       = "Intermittent"
	ReasonNothingMatched     = "NothingMatched"

	// apiserver
	ReasonReady               = "Ready"
	ReasonDNSFailed           = "DNSFailed"
	ReasonConnectionFailed    = "ConnectionFailed"
	ReasonTLSFailed           = "TLSFailed"
	ReasonNoAnswer            = "NoAnswer"
	ReasonNotAnAPIServer      = "NotAnAPIServer"
	ReasonNotReady            = "NotReady"
	ReasonEtcdUnavailable     = "EtcdUnavailable"
	ReasonSomeConnectionsFail = "SomeConnectionsFail"

	// discovery
	ReasonDiscoveryComplete   = "DiscoveryComplete"
	ReasonCoreDiscoveryBroken = "CoreDiscoveryBroken"
	ReasonAPIGroupUnavailable = "APIGroupUnavailable"
	ReasonAPIGroupBadReply    = "APIGroupBadReply"
	ReasonAPIGroupMissing     = "APIGroupMissing"

	// webhooks
	ReasonWebhooksAnswer        = "WebhooksAnswer"
	ReasonNoWebhooks            = "NoWebhooks"
	ReasonWebhooksNotExercised  = "WebhooksNotExercised"
	ReasonWebhookRefused        = "WebhookRefused"
	ReasonWebhookTimeout        = "WebhookTimeout"
	ReasonWebhookTLSError       = "WebhookTLSError"
	ReasonWebhookServiceMissing = "WebhookServiceMissing"
	ReasonWebhookNoEndpoints    = "WebhookNoEndpoints"
	ReasonWebhookUnreachable    = "WebhookUnreachable"
	ReasonWebhookBadReply       = "WebhookBadReply"
	ReasonTunnelUnavailable     = "TunnelUnavailable"
	ReasonBackendsUnreachable   = "BackendsUnreachable"
	ReasonPolicyDeniesAll       = "PolicyDeniesAll"
	ReasonPolicyMisconfigured   = "PolicyMisconfigured"
	ReasonPolicyDeniesPods      = "PolicyDeniesPods"
	ReasonWebhookFailing        = "WebhookFailing"

	// leaseRenewal
	ReasonRenewalWorks             = "RenewalWorks"
	ReasonRenewalBlocked           = "RenewalBlocked"
	ReasonRenewalDenied            = "RenewalDenied"
	ReasonRenewalSlow              = "RenewalSlow"
	ReasonRenewalFailed            = "RenewalFailed"
	ReasonEtcdFull                 = "EtcdFull"
	ReasonEtcdRefusesWrites        = "EtcdRefusesWrites"
	ReasonEtcdSlow                 = "EtcdSlow"
	ReasonPriorityLevelFull        = "PriorityLevelFull"
	ReasonClientCertificateExpired = "ClientCertificateExpired"

	// controllerLease and nodeLeases
	ReasonControllerRenewing = "ControllerRenewing"
	ReasonControllerSilent   = "ControllerSilent"
	ReasonLeaseMissing       = "LeaseMissing"
	ReasonLeaseNeverTaken    = "LeaseNeverTaken"
	ReasonNodesRenewing      = "NodesRenewing"
	ReasonTooFewNodes        = "TooFewNodes"
	ReasonNodesSilent        = "NodesSilent"
	ReasonSomeNodesSilent    = "SomeNodesSilent"
	ReasonNodesRejoining     = "NodesRejoining"
	ReasonNodesNotAnswering  = "NodesNotAnswering"
	ReasonNodesNotAsked      = "NodesNotAsked"
	ReasonNoNodesSelected    = "NoNodesSelected"
	ReasonNodeLeasesMissing  = "NodeLeasesMissing"
	ReasonAwaitingReady      = "AwaitingReady"
	ReasonAwaitingRenewal    = "AwaitingRenewal"

	// endpoints
	ReasonEndpointsReady   = "EndpointsReady"
	ReasonNoReadyEndpoints = "NoReadyEndpoints"

	// workloads, nodes and resources
	ReasonWorkloadsHealthy      = "WorkloadsHealthy"
	ReasonResourcesHealthy      = "ResourcesHealthy"
	ReasonEveryNodeReady        = "EveryNodeReady"
	ReasonPodsNotCreated        = "PodsNotCreated"
	ReasonGenerationNotObserved = "GenerationNotObserved"
	ReasonControllersScaledDown = "ControllersScaledDown"
	ReasonWorkloadsHeld         = "WorkloadsHeld"
	ReasonClusterDNSDown        = "ClusterDNSDown"
	ReasonEndpointsNotUpdated   = "EndpointsNotUpdated"
	ReasonStaticPodDown         = "StaticPodDown"
	ReasonNodeUnhealthy         = "NodeUnhealthy"
	ReasonMissingNodes          = "MissingNodes"
	ReasonPodNetworkDown        = "PodNetworkDown"
	ReasonNodesNotMarked        = "NodesNotMarked"
	ReasonNodesDeleted          = "NodesDeleted"
	ReasonNamespaceTerminating  = "NamespaceTerminating"
	ReasonOutdatedStatus        = "OutdatedStatus"
	ReasonKindNotServed         = "KindNotServed"

	// tunnel
	ReasonTunnelConnected        = "TunnelConnected"
	ReasonNoTunnelDeployed       = "NoTunnelDeployed"
	ReasonTunnelConnectionBroken = "TunnelConnectionBroken"
)
