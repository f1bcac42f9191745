package integration

import (
	"errors"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// runWithJobs runs a command, and meanwhile the Jobs of a namespace, or of all if that is empty. The apiserver has no kubelet.
func runWithJobs(t *testing.T, api *harness.APIServer, namespace string, command harness.Command) harness.Result {
	t.Helper()
	process := command.Start(t)
	harness.Eventually(t, "the command to end", func() error {
		exited := process.Exited()
		jobs, err := api.Client.BatchV1().Jobs(namespace).List(t.Context(), metav1.ListOptions{})
		rbacCheck(t, err)
		for _, job := range jobs.Items {
			if job.Status.StartTime == nil {
				runJob(t, api, &job)
			}
		}
		if !exited {
			return errors.New("it is still running")
		}
		return nil
	})
	return process.Wait(t)
}

// runJob puts the Job's pod through admission, runs its command with its account's rights, and records the outcome.
func runJob(t *testing.T, api *harness.APIServer, job *batchv1.Job) {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
	pod.Name = job.Name
	dryRun := metav1.CreateOptions{FieldValidation: "Strict", DryRun: []string{metav1.DryRunAll}}
	_, err := api.Client.CoreV1().Pods(job.Namespace).Create(t.Context(), pod, dryRun)
	rbacCheck(t, err)

	got := jobCommand(t, api, job).Run(t)
	now := metav1.Now()
	job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1}
	conditions := []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}
	if got.Code != 0 {
		t.Log(got.Stderr)
		job.Status = batchv1.JobStatus{StartTime: &now, Failed: 1}
		conditions = []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed}
	}
	for _, condition := range conditions {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: condition, Status: corev1.ConditionTrue})
	}
	job.ResourceVersion = ""
	_, err = api.Client.BatchV1().Jobs(job.Namespace).UpdateStatus(t.Context(), job, metav1.UpdateOptions{})
	rbacCheck(t, err)
}

func jobCommand(t *testing.T, api *harness.APIServer, job *batchv1.Job) harness.Command {
	t.Helper()
	pod := job.Spec.Template.Spec
	token := api.Token(t, harness.TokenRequest{Namespace: job.Namespace, ServiceAccount: pod.ServiceAccountName})
	return harness.Command{Args: pod.Containers[0].Args, Env: []string{"KUBECONFIG=" + api.Kubeconfig(t, token)}}
}
