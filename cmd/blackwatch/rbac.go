package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/cli/rbac"
	"github.com/blackwatch-dev/blackwatch/internal/show/check"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

type rbacOptions struct {
	user, group, serviceAccount, target string
	cluster                             check.Cluster
}

func newRBACCommand() *cobra.Command {
	var opts rbacOptions
	cmd := &cobra.Command{
		Use:   "rbac --config FILE (--user NAME | --group NAME | --service-account NAMESPACE/NAME)",
		Short: "Print the roles that a config needs",
		Long: "Print the roles, bindings and admission policy that a config needs in its management cluster, or else in its first target's.\n" +
			"It reads that cluster's kinds, webhooks and roles, and changes nothing.",
		Example: "  blackwatch rbac --config config.yaml --group blackwatch | kubectl apply -f -",
	}
	withConfigFile(cmd, config.Load, func(_ string, cfg *config.Config) error { return opts.run(cmd, cfg) })
	flags := cmd.Flags()
	flags.StringVar(&opts.user, "user", "", "bind the roles to this user")
	flags.StringVar(&opts.group, "group", "", "bind the roles to this group")
	flags.StringVar(&opts.serviceAccount, "service-account", "", "bind the roles to this ServiceAccount, as NAMESPACE/NAME")
	flags.StringVar(&opts.target, "target", "", "print the roles for this target's own clusters")
	flags.StringVar(&opts.cluster.Kubeconfig, "kubeconfig", "", "read the cluster with this kubeconfig (default kubectl's if that is for the same cluster, or else the config's)")
	flags.StringVar(&opts.cluster.Context, "context", "", "read the cluster with this context of --kubeconfig, or of kubectl's")
	return cmd
}

func (o rbacOptions) run(cmd *cobra.Command, cfg *config.Config) error {
	subject, err := o.subject()
	if err != nil {
		return err
	}
	given := len(o.cluster.Flags()) > 0
	kubectls, err := o.cluster.Connection()
	if err != nil && given {
		return err
	}
	plan, err := rbac.New(cmd.Context(), cfg, rbac.Options{Subject: subject, Target: o.target, Ask: func(configured *config.Connection) *config.Connection {
		// The daemon's identity may have no role yet, and kubectl's is about to apply them. A pod's cluster is taken to be kubectl's.
		if given || err == nil && configured != nil && (configured.Kubeconfig == "" || rbac.SameCluster(*configured, kubectls) ||
			rbac.SameCluster(config.Connection{Kubeconfig: configured.Kubeconfig, Context: configured.Context}, kubectls)) {
			return &kubectls
		}
		return configured
	}})
	if err != nil {
		return err
	}
	manifests, err := plan.Manifests()
	if err != nil {
		return err
	}
	if manifests == "" {
		plan.Notes = append(plan.Notes, "the config needs no role in this cluster")
	}
	for _, note := range plan.Notes {
		fmt.Fprintln(cmd.ErrOrStderr(), "note:", report.Text(note))
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), manifests)
	return err
}

func (o rbacOptions) subject() (rbacv1.Subject, error) {
	isServiceAccount := strings.HasPrefix(o.user, "system:serviceaccount:")
	if name := o.user + o.group; strings.HasPrefix(name, "system:") && !isServiceAccount {
		return rbacv1.Subject{}, fmt.Errorf("%s is Kubernetes' own, and the policy would keep it from renewing its Leases: give the daemon an identity of its own", name)
	}
	switch all := o.user + o.group + o.serviceAccount; all {
	case "":
	case o.user:
		return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: o.user}, nil
	case o.group:
		return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: o.group}, nil
	case o.serviceAccount:
		namespace, name, _ := strings.Cut(all, "/")
		if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
			return rbacv1.Subject{}, fmt.Errorf("--service-account is %q: write NAMESPACE/NAME", all)
		}
		return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}, nil
	}
	return rbacv1.Subject{}, errors.New("say who the daemon is, with exactly one of --user, --group and --service-account")
}
