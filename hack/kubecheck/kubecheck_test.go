// Package kubecheck holds the Kubernetes example to the API's own types. It is a
// module of its own, so that layerpatch does not depend on them.
package kubecheck

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	"sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// decode is as strict as the API server: it minds unknown and repeated fields, and letter case.
func decode(manifest string) (cron batch.CronJob, err error) {
	text, err := yaml.YAMLToJSONStrict([]byte(manifest))
	if err != nil {
		return cron, err
	}
	strictErrs, err := json.UnmarshalStrict(text, &cron)
	return cron, errors.Join(append(strictErrs, err)...)
}

func example(t *testing.T) string {
	t.Helper()
	manifest, err := os.ReadFile("../../examples/kubernetes-cronjob.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(manifest)
}

func TestCronJobRunsEveryShard(t *testing.T) {
	cron, err := decode(example(t))
	if err != nil {
		t.Fatal(err)
	}
	job := cron.Spec.JobTemplate.Spec
	pod, rule := job.Template.Spec, job.PodFailurePolicy.Rules[0]
	container := pod.Containers[0]
	// The types take any string where the API takes a few.
	claims := map[string]bool{
		"it is a CronJob":               cron.GroupVersionKind() == batch.SchemeGroupVersion.WithKind("CronJob"),
		"runs do not overlap":           cron.Spec.ConcurrencyPolicy == batch.ForbidConcurrent,
		"the job is indexed":            *job.CompletionMode == batch.IndexedCompletion,
		"there is a pod for each shard": slices.Contains(container.Args, fmt.Sprint("--shard=", *job.Completions)),
		"shards fail one by one":        job.BackoffLimitPerIndex != nil && pod.RestartPolicy == core.RestartPolicyNever,
		"a conflict is not tried again": rule.Action == batch.PodFailurePolicyActionFailIndex && rule.OnExitCodes.Operator == batch.PodFailurePolicyOnExitCodesOpIn,
	}
	for _, mount := range container.VolumeMounts {
		claims["there is a volume "+mount.Name] = slices.ContainsFunc(pod.Volumes, func(v core.Volume) bool { return v.Name == mount.Name })
	}
	for claim, holds := range claims {
		if !holds {
			t.Errorf("want: %s", claim)
		}
	}
}

func TestMistakesAreFound(t *testing.T) {
	for right, wrong := range map[string]string{"completionMode": "completionmode", "parallelism: 4": "parallelism: four", "memory: 1Gi": "memory: 1 GB"} {
		if _, err := decode(strings.Replace(example(t), right, wrong, 1)); err == nil {
			t.Errorf("%q passed", wrong)
		}
	}
}
