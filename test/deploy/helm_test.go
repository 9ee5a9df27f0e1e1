package deploy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/tierq/tierq/internal/definitions"
	"github.com/tierq/tierq/server/config"
)

const (
	helm  = "helm/bin/helm"
	chart = "packaging/helm/tierq"
)

var (
	oneNode    = []string{"--namespace", "shop", "--set", "image=my-registry/tierq:1,secretName=tierq"}
	threeNodes = slices.Concat(oneNode, []string{"--set", "replicas=3,coldURL=s3://bucket/tierq"})
	// secrets are those that the chart's user has made.
	secrets = map[string]map[string]string{
		"tierq": {"root-token": rootToken + "\n", "cluster-secret": "another-secret-that-is-long-enough", "aws-credentials": "[default]"},
		"tls":   {"tls.crt": "certificate", "tls.key": "key"},
	}
)

// object has the fields of any kind of Kubernetes object that the tests read.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Replicas        int
		ServiceName     string `yaml:"serviceName"`
		PodManagement   string `yaml:"podManagementPolicy"`
		PublishNotReady bool   `yaml:"publishNotReadyAddresses"`
		MaxUnavailable  int    `yaml:"maxUnavailable"`
		Template        struct{ Spec pod }
	}
}

type pod struct {
	Grace    int `yaml:"terminationGracePeriodSeconds"`
	Affinity map[string]yaml.Node
	Security struct {
		NonRoot bool `yaml:"runAsNonRoot"`
	} `yaml:"securityContext"`
	Containers []struct {
		Env       []struct{ Name, Value string }
		Resources struct{ Limits struct{ Memory string } }
		Liveness  probe `yaml:"livenessProbe"`
		Readiness probe `yaml:"readinessProbe"`
		Mounts    []struct {
			Name string
			Path string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
	}
	Volumes []struct {
		Name      string
		ConfigMap struct{ Name string } `yaml:"configMap"`
		Secret    struct {
			Name  string `yaml:"secretName"`
			Items []struct{ Key, Path string }
		}
	}
}

type probe struct {
	Get struct{ Path, Scheme string } `yaml:"httpGet"`
}

// release has a release's objects, by KIND/NAME.
type release map[string]object

// render lints the chart with the given flags, and renders it as the release "tierq".
func render(t *testing.T, flags ...string) release {
	t.Helper()
	_, err := tool(t, helm, nil, slices.Concat([]string{"lint", "--strict", chart}, flags)...)
	require.NoError(t, err)
	output, err := tool(t, helm, nil, slices.Concat([]string{"template", "tierq", chart}, flags)...)
	require.NoError(t, err)
	objects := release{}
	for decoder := yaml.NewDecoder(bytes.NewReader(output)); ; {
		var o object
		err := decoder.Decode(&o)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		objects[o.Kind+"/"+o.Metadata.Name] = o
	}
}

func (r release) pod() pod { return r["StatefulSet/tierq"].Spec.Template.Spec }

// check returns the settings of one pod, with its variables and volumes filled in as Kubernetes would.
func (r release) check(t *testing.T, ordinal int) config.Config {
	t.Helper()
	p, main := r.pod(), r.pod().Containers[0]
	c, mounts := container{variables: map[string]string{}, files: map[string]string{}}, map[string]string{}
	require.Equal(t, "POD_NAME", main.Env[0].Name, "a variable can refer only to earlier ones")
	for _, v := range main.Env {
		c.variables[v.Name] = strings.ReplaceAll(v.Value, "$(POD_NAME)", fmt.Sprint("tierq-", ordinal))
	}
	for _, m := range main.Mounts {
		mounts[m.Name] = m.Path + "/"
	}
	for _, v := range p.Volumes {
		files := r["ConfigMap/"+v.ConfigMap.Name].Data
		if len(v.Secret.Items) > 0 {
			files = map[string]string{}
		} else if v.Secret.Name != "" {
			files = secrets[v.Secret.Name]
		}
		for _, item := range v.Secret.Items {
			files[item.Path] = secrets[v.Secret.Name][item.Key]
		}
		for name, text := range files {
			c.files[mounts[v.Name]+name] = text
		}
	}
	loaded := c.load(t)
	limit, err := config.ParseSize(main.Resources.Limits.Memory + "B")
	require.NoError(t, err)
	require.Equal(t, loaded.Memory*5/4, limit)
	require.Equal(t, mounts["data"]+"tierq", loaded.DataDir)
	require.Equal(t, []string{"/healthz", "/readyz"}, []string{main.Liveness.Get.Path, main.Readiness.Get.Path})
	require.Equal(t, loaded.TLSCert != "", main.Liveness.Get.Scheme == "HTTPS" && main.Readiness.Get.Scheme == "HTTPS")
	require.Greater(t, p.Grace, longestStop)
	require.True(t, p.Security.NonRoot)
	return loaded
}

func TestHelmForOneNode(t *testing.T) {
	r := render(t, oneNode...)
	loaded := r.check(t, 0)
	require.Nil(t, loaded.Cluster)
	require.True(t, loaded.LogJSON)
	require.NotContains(t, r, "PodDisruptionBudget/tierq")
}

func TestHelmForThreeNodes(t *testing.T) {
	r := render(t, threeNodes...)
	set := r["StatefulSet/tierq"].Spec
	require.Equal(t, 3, set.Replicas)
	require.Equal(t, "Parallel", set.PodManagement)
	require.True(t, r["Service/"+set.ServiceName].Spec.PublishNotReady)
	require.False(t, r["Service/tierq"].Spec.PublishNotReady)
	require.Equal(t, 1, r["PodDisruptionBudget/tierq"].Spec.MaxUnavailable)
	require.Contains(t, r.pod().Affinity, "podAntiAffinity")
	for i := range set.Replicas {
		c := r.check(t, i).Cluster
		require.Len(t, c.Peers, 3)
		require.Equal(t, fmt.Sprintf("http://tierq-%d.%s.shop.svc:9324", i, set.ServiceName), c.URL)
		require.Equal(t, c.Peers[i], c.URL)
	}
}

func TestHelmWithTLSDefinitionsAndANodeBeyondThePeers(t *testing.T) {
	r := render(t, slices.Concat(threeNodes, []string{"--set", "replicas=4,memory=768Mi,tlsSecretName=tls,settings.cluster-shards=32," +
		"secretSettings={root-token,cluster-secret},definitions.queues.emails.retention_seconds=12000000"})...)
	loaded := r.check(t, 3)
	require.EqualValues(t, 768<<20, loaded.Memory)
	require.Equal(t, 32, loaded.Cluster.Shards)
	require.Equal(t, []string{secrets["tierq"]["cluster-secret"]}, loaded.Cluster.Secrets)
	require.Len(t, loaded.Cluster.Peers, 3)
	require.Equal(t, "https://tierq-3.tierq-nodes.shop.svc:9324", loaded.Cluster.URL)
	require.Contains(t, read(t, loaded.Definitions.Path), "retention_seconds: 12000000")
	_, err := definitions.Read(loaded.Definitions.Path)
	require.NoError(t, err)
}

func TestHelmExplainsBadValues(t *testing.T) {
	for value, explanation := range map[string]string{
		"image=":               "set image",
		"replicas=2":           "replicas must be 1, or at least peers (3)",
		"coldURL=":             "a cluster needs a bucket",
		"settings.memory=2GiB": "the chart sets memory",
		"replica=3":            "replica",
	} {
		_, err := tool(t, helm, nil, slices.Concat([]string{"template", "tierq", chart}, threeNodes, []string{"--set", value})...)
		require.ErrorContains(t, err, explanation, value)
	}
}

func TestHelmKeepsEverySecretSettingOutOfTheConfigMap(t *testing.T) {
	flags, secretSettings := slices.Concat([]string{"template", "tierq", chart}, oneNode), []string{}
	for _, flag := range config.Flags() {
		if name, isSecret := strings.CutSuffix(flag.Names()[0], "-file"); isSecret {
			flags, secretSettings = append(flags, "--set", "settings."+strings.ToUpper(name)+"=x"), append(secretSettings, name)
		}
	}
	require.Contains(t, secretSettings, "root-token")
	_, err := tool(t, helm, nil, flags...)
	require.ErrorContains(t, err, "move these to your Secret")
	require.Subset(t, strings.Fields(err.Error()), secretSettings)
}
