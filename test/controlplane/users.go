package controlplane

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// usersNamespace is not kube-system, whose ServiceAccounts are treated specially.
const usersNamespace = "test-users"

// A User is an identity and one token for it.
type User struct {
	Name  string // as RBAC, webhooks and the audit log know it
	Token string

	cp *ControlPlane
	// The ServiceAccount behind the name, and the Secret whose deletion revokes the token.
	namespace, account, secret string
}

// A Grant gives rules in one namespace, or in the whole cluster if that is empty.
type Grant struct {
	Namespace string
	Rules     []rbacv1.PolicyRule
}

// Rule builds a rule from space-separated lists: Rule("get list", "apps", "deployments deployments/scale").
func Rule(verbs, group, resources string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources), ResourceNames: names}
}

// Allow returns a grant of these rules in a namespace, or in the whole cluster if that is empty.
func Allow(namespace string, rules ...rbacv1.PolicyRule) Grant {
	return Grant{Namespace: namespace, Rules: rules}
}

// Everything grants what cluster-admin has. Unlike Admin, such a user is audited,
// throttled and can be revoked.
func Everything() Grant {
	return Grant{Rules: []rbacv1.PolicyRule{Rule("*", "*", "*"), {Verbs: []string{"*"}, NonResourceURLs: []string{"*"}}}}
}

// NewUser makes a user that may do what the grants say, and what any
// authenticated user may. Its name starts with prefix and is unique.
func (cp *ControlPlane) NewUser(ctx context.Context, prefix string, grants ...Grant) (*User, error) {
	user, err := cp.ServiceAccount(ctx, usersNamespace, UniqueName(prefix))
	if err != nil {
		return nil, err
	}
	for _, grant := range grants {
		if _, err := user.Grant(ctx, grant); err != nil {
			return nil, err
		}
	}
	return user, nil
}

// ServiceAccount returns a new token for a ServiceAccount, which it creates if need be.
func (cp *ControlPlane) ServiceAccount(ctx context.Context, namespace, name string) (*User, error) {
	core := cp.Client.CoreV1()
	if err := cp.createServiceAccount(ctx, namespace, name); err != nil {
		return nil, err
	}
	secret, err := core.Secrets(namespace).Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "token-"}}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("create the Secret for a token of %s: %w", name, err)
	}
	request, err := core.ServiceAccounts(namespace).CreateToken(ctx, name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{
			ExpirationSeconds: new(int64(24 * 60 * 60)),
			BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: secret.Name, UID: secret.UID},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("create a token for %s: %w", name, err)
	}
	return &User{
		Name: "system:serviceaccount:" + namespace + ":" + name, Token: request.Status.Token,
		cp: cp, namespace: namespace, account: name, secret: secret.Name,
	}, nil
}

func (cp *ControlPlane) createServiceAccount(ctx context.Context, namespace, name string) error {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if _, err := cp.Client.CoreV1().ServiceAccounts(namespace).Create(ctx, account, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create ServiceAccount %s/%s: %w", namespace, name, err)
	}
	return nil
}

// Rotate returns the same identity with a new token. The old one works until it is revoked.
func (u *User) Rotate(ctx context.Context) (*User, error) {
	return u.cp.ServiceAccount(ctx, u.namespace, u.account)
}

// Revoke makes the token worthless and waits until it gets 401. That takes up to
// 10 s, for which the apiserver remembers a good token.
func (u *User) Revoke(ctx context.Context) error {
	if err := u.cp.Client.CoreV1().Secrets(u.namespace).Delete(ctx, u.secret, metav1.DeleteOptions{}); err != nil {
		return fmt.Errorf("revoke the token of %s: %w", u.Name, err)
	}
	client := u.Client().Discovery().RESTClient()
	return Poll(ctx, patience, func(ctx context.Context) error {
		if err := client.Get().AbsPath("/version").Do(ctx).Error(); !apierrors.IsUnauthorized(err) {
			return errors.Join(fmt.Errorf("the token of %s is not refused yet", u.Name), err)
		}
		return nil
	})
}

// Grant adds permissions and waits until they are in force. Withdraw takes them
// away again, which the apiserver notices a moment later.
func (u *User) Grant(ctx context.Context, grant Grant) (withdraw func(context.Context) error, err error) {
	rbac := u.cp.Client.RbacV1()
	meta := metav1.ObjectMeta{Name: UniqueName("grant")}
	if _, err := rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: grant.Rules}, metav1.CreateOptions{}); err != nil {
		return nil, fmt.Errorf("create a role for %s: %w", u.Name, err)
	}
	role := rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: u.Name}}
	if grant.Namespace == "" {
		_, err = rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects}, metav1.CreateOptions{})
	} else {
		_, err = rbac.RoleBindings(grant.Namespace).Create(ctx, &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects}, metav1.CreateOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("bind a role to %s: %w", u.Name, err)
	}
	withdraw = func(ctx context.Context) error {
		return rbac.ClusterRoles().Delete(ctx, meta.Name, metav1.DeleteOptions{})
	}
	if len(grant.Rules) == 0 {
		return withdraw, nil
	}
	return withdraw, u.waitUntilAllowed(ctx, grant.Namespace, grant.Rules[0])
}

func (u *User) waitUntilAllowed(ctx context.Context, namespace string, rule rbacv1.PolicyRule) error {
	spec := authorizationv1.SubjectAccessReviewSpec{User: u.Name}
	if len(rule.NonResourceURLs) > 0 {
		spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: rule.Verbs[0], Path: rule.NonResourceURLs[0]}
	} else {
		resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
		spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: resource, Subresource: subresource,
		}
		if len(rule.ResourceNames) > 0 {
			spec.ResourceAttributes.Name = rule.ResourceNames[0]
		}
	}
	return Poll(ctx, patience, func(ctx context.Context) error {
		review, err := u.cp.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
		if err == nil && !review.Status.Allowed {
			return fmt.Errorf("the grant to %s is not in force", u.Name)
		}
		return err
	})
}

// RESTConfig returns a direct connection as the user, with no rate limit.
func (u *User) RESTConfig() *rest.Config {
	return &rest.Config{
		Host: u.cp.URL, BearerToken: u.Token, QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: u.cp.CA.PEM},
		WarningHandler:  rest.NoWarnings{},
	}
}

// Client returns a client that acts as the user.
func (u *User) Client() kubernetes.Interface { return kubernetes.NewForConfigOrDie(u.RESTConfig()) }

// KubeconfigName names the one cluster, user and context in a kubeconfig from this package.
const KubeconfigName = "test"

// KubeconfigObject returns a kubeconfig to edit. Its server is the control
// plane's URL, or that of a Proxy or a Server in front of it.
func (u *User) KubeconfigObject(server string) *clientcmdapi.Config {
	config := clientcmdapi.NewConfig()
	config.Clusters[KubeconfigName] = &clientcmdapi.Cluster{Server: server, CertificateAuthorityData: u.cp.CA.PEM}
	config.AuthInfos[KubeconfigName] = &clientcmdapi.AuthInfo{Token: u.Token}
	config.Contexts[KubeconfigName] = &clientcmdapi.Context{Cluster: KubeconfigName, AuthInfo: KubeconfigName}
	config.CurrentContext = KubeconfigName
	return config
}

// Kubeconfig returns KubeconfigObject as YAML, for a Secret or a file.
func (u *User) Kubeconfig(server string) []byte {
	return must(clientcmd.Write(*u.KubeconfigObject(server)))
}

// WriteKubeconfig writes Kubeconfig to a new file, and returns its path.
func (u *User) WriteKubeconfig(server string) (string, error) {
	path := u.cp.path(UniqueName("kubeconfig"))
	return path, os.WriteFile(path, u.Kubeconfig(server), 0o600)
}

// UniqueName returns prefix with a random suffix that is fit for any object's name.
func UniqueName(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }
