package cloudauth

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestEachCloudOwnsOnlyItsHosts(t *testing.T) {
	for want, hosts := range map[string][]string{
		"GitHub": {"ghcr.io"},
		"Google": {"gcr.io", "eu.gcr.io", "us-central1-docker.pkg.dev"},
		"Azure":  {"team.azurecr.io", "team.azurecr.cn", "team.azurecr.us"},
		"AWS": {
			"public.ecr.aws", "123456789012.dkr.ecr.eu-west-1.amazonaws.com", "123456789012.dkr.ecr.cn-north-1.amazonaws.com.cn",
			"123456789012.dkr.ecr-fips.us-gov-west-1.amazonaws.com", "123456789012.dkr-ecr.us-east-1.on.aws",
			"123456789012.dkr.ecr.us-iso-east-1.c2s.ic.gov",
		},
		"": {
			"docker.io", "ghcr.io.example", "ghcr.io:8443", "notgcr.io", "gcr.io.example", "notpkg.dev", "notazurecr.io",
			"team.azurecr.io.example", "public.ecr.aws.example", "123456789012.dkr.ecr.eu-west-1.amazonaws.com.example",
			"123456789012.dkr.ecr.s3.amazonaws.com", "123456789012.dkr.ecr.s3-us-west-2.amazonaws.com",
		},
	} {
		for _, host := range hosts {
			if got, _ := cloudOf(host); got != want {
				t.Errorf("%s: got %q, want %q", host, got, want)
			}
		}
	}
}

// serve answers a pattern with a body, if the request passes the check.
func (m *machine) serve(pattern, body string, check func(*http.Request) bool) {
	m.clouds.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if check != nil && !check(r) {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
		fmt.Fprint(w, body)
	})
}

func (m *machine) wantEmptyHome() {
	m.Helper()
	if entries, _ := os.ReadDir(m.home); len(entries) > 0 {
		m.Errorf("written to the home directory: %v", entries)
	}
}

func TestECRWithAnInstanceRole(t *testing.T) {
	m := newMachine(t)
	m.serve("PUT /latest/api/token", "session", nil)
	m.serve("GET /latest/meta-data/iam/security-credentials/{$}", "role", nil)
	m.serve("GET /latest/meta-data/iam/security-credentials/role",
		`{"Code": "Success", "AccessKeyId": "ROLE", "SecretAccessKey": "s", "Token": "t", "Expiration": "2999-01-01T00:00:00Z"}`, nil)
	signed := func(r *http.Request) bool { return strings.Contains(r.Header.Get("Authorization"), "Credential=ROLE/") }
	token := func(password string) string { return `{"authorizationToken": "` + encode("AWS:"+password) + `"}` }
	m.serve("POST api.ecr.eu-west-1.amazonaws.com/", `{"authorizationData": [`+token("private")+`]}`, signed)
	m.serve("POST api.ecr-fips.us-east-2.amazonaws.com/", `{"authorizationData": [`+token("fips")+`]}`, signed)
	m.serve("POST api.ecr-public.us-east-1.amazonaws.com/", `{"authorizationData": `+token("public")+`}`, signed)
	m.want("123456789012.dkr.ecr.eu-west-1.amazonaws.com/app", "AWS:private")
	m.want("123456789012.dkr.ecr-fips.us-east-2.amazonaws.com/app", "AWS:fips")
	m.want("public.ecr.aws/team/app", "AWS:public")
	m.wantEmptyHome()
}

func TestGoogle(t *testing.T) {
	m := newMachine(t)
	m.serve("GET /computeMetadata/v1/instance/service-accounts/default/token", `{"access_token": "machine", "expires_in": 3600}`, nil)
	m.want("gcr.io/team/app", "oauth2accesstoken:machine")
	m.wantEmptyHome()

	m.serve("POST token.example/", `{"access_token": "person", "expires_in": 3600}`,
		func(r *http.Request) bool { return r.FormValue("refresh_token") == "refresh" })
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", m.write("adc.json",
		`{"type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": "refresh", "token_uri": "https://token.example/"}`))
	m.want("us-docker.pkg.dev/team/app", "oauth2accesstoken:person")
}

func TestAzure(t *testing.T) {
	const authority = "https://login.microsoftonline.com/tenant"
	for label, env := range map[string][]string{
		"managed":  {"AZURE_CLIENT_ID", "managed"},
		"secret":   {"AZURE_CLIENT_ID", "secret", "AZURE_TENANT_ID", "tenant", "AZURE_CLIENT_SECRET", "s"},
		"workload": {"AZURE_CLIENT_ID", "workload", "AZURE_TENANT_ID", "tenant", "AZURE_FEDERATED_TOKEN_FILE", "cloudauth_test.go"},
	} {
		t.Run(label, func(t *testing.T) {
			m := newMachine(t)
			for i := 0; i < len(env); i += 2 {
				t.Setenv(env[i], env[i+1])
			}
			tokens := "POST /tenant/oauth2/v2.0/token"
			if label == "managed" {
				tokens = "GET /metadata/identity/oauth2/token"
			}
			m.serve(tokens, `{"access_token": "entra", "expires_in": 3600, "token_type": "Bearer"}`, func(r *http.Request) bool {
				return r.FormValue("client_id") == label && strings.Contains(r.FormValue("scope")+r.FormValue("resource"), "containerregistry")
			})
			m.serve("GET /common/discovery/instance", `{"tenant_discovery_endpoint": "`+authority+`/v2.0/.well-known/openid-configuration"}`, nil)
			m.serve("GET /tenant/v2.0/.well-known/openid-configuration", fmt.Sprintf(
				`{"issuer": "%s/v2.0", "authorization_endpoint": "%[1]s/oauth2/v2.0/authorize", "token_endpoint": "%[1]s/oauth2/v2.0/token"}`, authority), nil)
			m.serve("POST team.azurecr.io/oauth2/exchange", `{"refresh_token": "acr"}`,
				func(r *http.Request) bool { return r.FormValue("access_token") == "entra" })
			m.want("team.azurecr.io/app", acrUser+":acr")
			m.wantEmptyHome()
		})
	}
}

func TestOffCloudIsAnonymous(t *testing.T) {
	for label, stall := range map[string]bool{"refused": false, "silent": true} {
		t.Run(label, func(t *testing.T) {
			m := newMachine(t)
			var requests atomic.Int32
			m.clouds.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
				if requests.Add(1); stall {
					<-t.Context().Done()
				}
				w.WriteHeader(http.StatusBadRequest)
			})
			if stall {
				m.timeout = 100 * time.Millisecond
			}
			m.want("registry.example/app", "anonymous")
			if requests.Load() > 0 {
				t.Error("a cloud was asked about another registry")
			}
			for _, repo := range []string{"public.ecr.aws/team/app", "gcr.io/team/app", "team.azurecr.io/app"} {
				before := requests.Load()
				m.want(repo, "anonymous")
				// On a busy machine the time-out can come before the request.
				for range 5000 {
					if requests.Load() == before {
						time.Sleep(time.Millisecond)
					}
				}
				if requests.Load() == before {
					t.Errorf("%s: its cloud was not asked", repo)
				}
			}
		})
	}
}

func TestGitHub(t *testing.T) {
	m := newMachine(t)
	m.want("ghcr.io/ml/app", "anonymous")
	t.Setenv("GITHUB_ACTOR", "github")
	t.Setenv("GITHUB_TOKEN", "1")
	m.want("ghcr.io/ml/app", "github:1")
}
