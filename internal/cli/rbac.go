package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/pkg/rbac"
)

type rbacFlags struct {
	apply       bool
	extraGroups []string
	cluster     app.ClusterOptions
	output      outputFlag
}

func (p *program) rbacCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rbac",
		Short: "Print or apply the policy that lets service accounts read the documents",
		Long: `Print the ClusterRole and ClusterRoleBinding that let every service account read both documents.
They are the ones that kube-apiserver creates, so most clusters have them already.

--apply adds whatever the cluster lacks of them. It keeps an administrator's additions, and leaves
alone an object annotated rbac.authorization.kubernetes.io/autoupdate: "false".`,
		Example: `  issuer-discovery rbac
  issuer-discovery rbac --apply
  issuer-discovery rbac --apply --extra-group system:unauthenticated`,
	}
	var f rbacFlags
	flags := cmd.Flags()
	flags.BoolVar(&f.apply, "apply", false, "apply the policy to the cluster instead of printing it")
	flags.StringArrayVar(&f.extraGroups, "extra-group", nil,
		"also let this `GROUP` read the documents, including kube-apiserver's own; repeatable")
	addClusterFlags(flags, &f.cluster, kubeconfigUsage)
	f.output = addOutputFlag(flags)
	cmd.RunE = p.action(func(args []string) (work, error) {
		objects, err := policyObjects(f.extraGroups)
		err = errors.Join(usage.CheckArgs(args, 0), usage.FlagError("extra-group", err))
		if !f.apply {
			return func(context.Context) error { return p.printPolicy(f, objects) }, err
		}
		cluster, findErr := f.cluster.Find()
		if f.cluster.Kubeconfig != "" {
			findErr = usage.FlagError("kubeconfig", findErr)
		}
		return func(ctx context.Context) error { return p.applyPolicy(ctx, f, cluster) }, errors.Join(err, findErr)
	})
	return cmd
}

func policyObjects(extraGroups []string) ([]runtime.Object, error) {
	role, bindings, err := rbac.Policy(extraGroups...)
	if err != nil {
		return nil, err
	}
	objects := []runtime.Object{role}
	for _, binding := range bindings {
		objects = append(objects, binding)
	}
	return objects, nil
}

func (p *program) printPolicy(f rbacFlags, objects []runtime.Object) error {
	if f.cluster.IsSet() {
		p.printWarning("the cluster is neither read nor changed without --apply")
	}
	if f.output.json() {
		return printJSON(p.stdout, struct {
			APIVersion string           `json:"apiVersion"`
			Kind       string           `json:"kind"`
			Items      []runtime.Object `json:"items"`
		}{"v1", "List", objects})
	}
	for _, object := range objects {
		document, err := yaml.Marshal(object)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(p.stdout, "---\n%s", document); err != nil {
			return err
		}
	}
	return nil
}

// applyPolicy reports what was done even if a later object failed.
func (p *program) applyPolicy(ctx context.Context, f rbacFlags, cluster *rest.Config) error {
	results, err := rbac.Reconcile(ctx, cluster, f.extraGroups...)
	if f.output.json() {
		return errors.Join(err, printJSON(p.stdout, struct {
			Results []rbac.Result `json:"results"`
		}{append([]rbac.Result{}, results...)}))
	}
	notes := map[rbac.Outcome]string{
		rbac.Protected: `: it differs from the policy, but its autoupdate annotation is "false"`,
		rbac.Replaced:  ": it referred to another role, so its subjects were not kept",
	}
	for _, result := range results {
		_, printErr := fmt.Fprintf(p.stdout, "%s %s %s%s\n", result.Kind, result.Name, result.Outcome, notes[result.Outcome])
		if printErr != nil {
			return errors.Join(err, printErr)
		}
	}
	return err
}
