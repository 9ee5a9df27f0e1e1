package deploy

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/definitions"
	"github.com/tierq/tierq/server/config"
)

type composeService struct {
	Environment map[string]string `json:"environment"`
	Grace       string            `json:"stop_grace_period"`
	Ports       []struct {
		Host string `json:"host_ip"`
	} `json:"ports"`
	Volumes []struct{ Type, Source, Target string } `json:"volumes"`
}

func compose(t *testing.T, file string, variables ...string) (map[string]composeService, error) {
	t.Helper()
	var project struct{ Services map[string]composeService }
	output, err := tool(t, "compose/bin/docker-compose", variables, "--env-file", os.DevNull, "--file", file, "config", "--format", "json")
	if err == nil {
		err = json.Unmarshal(output, &project)
	}
	return project.Services, err
}

// check returns the settings of a service that runs tierq, and the volume that has its data.
func (s composeService) check(t *testing.T) (_ config.Config, dataVolume string) {
	t.Helper()
	c, volumes := container{variables: s.Environment, files: map[string]string{}}, map[string]string{}
	for _, v := range s.Volumes {
		if v.Type == "bind" {
			c.files[v.Target] = read(t, v.Source)
		} else {
			volumes[v.Target] = v.Source
		}
	}
	loaded := c.load(t)
	require.Contains(t, volumes, loaded.DataDir)
	_, err := definitions.Read(loaded.Definitions.Path)
	require.NoError(t, err)
	grace, err := time.ParseDuration(s.Grace)
	require.NoError(t, err)
	require.Greater(t, grace, longestStop*time.Second)
	require.Len(t, s.Ports, 1)
	require.Equal(t, "127.0.0.1", s.Ports[0].Host)
	return loaded, volumes[loaded.DataDir]
}

func TestComposeForOneNode(t *testing.T) {
	_, err := compose(t, "compose.yaml")
	require.ErrorContains(t, err, "TIERQ_ROOT_TOKEN")
	services, err := compose(t, "compose.yaml", "TIERQ_ROOT_TOKEN="+rootToken)
	require.NoError(t, err)
	loaded, _ := services["tierq"].check(t)
	require.Nil(t, loaded.Cluster)
}

func TestComposeForThreeNodes(t *testing.T) {
	services, err := compose(t, "compose.cluster.yaml", "TIERQ_ROOT_TOKEN="+rootToken, "BUCKET_SECRET=dummy")
	require.NoError(t, err)
	volumes := map[string]bool{}
	for _, name := range []string{"node1", "node2", "node3"} {
		loaded, volume := services[name].check(t)
		volumes[volume] = true
		require.Len(t, loaded.Cluster.Peers, 3)
		require.Contains(t, loaded.Cluster.Peers, "http://"+name+":9324")
		require.Equal(t, "s3:8333", loaded.Cluster.Bucket.Endpoint)
		require.Subset(t, services[name].Environment, services["s3"].Environment, "the bucket's keys")
	}
	require.Len(t, volumes, 3)
}
