package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	etcdVersion = "3.6.17" // as in test/tools/etcd/go.mod

	oldestKubernetes  = "1.30.3"
	defaultKubernetes = "1.34.3"
	sourceKubernetes  = "1.37.2" // as in test/tools/kubernetes/go.mod
)

// Binaries holds the paths of the control plane's programs.
type Binaries struct {
	Etcd, APIServer, ControllerManager, Scheduler string
}

// Install finds the control plane's programs. The first call on a machine
// installs them into the user's cache directory, and reports to progress.
//
// A program in the directory $BLACKWATCH_TEST_BINARIES is used as it is.
// Otherwise etcd is built from its Go module. Kubernetes is conda-forge's 1.34
// if micromamba, mamba or conda is on the PATH, or else 1.37, built from its Go
// module. $BLACKWATCH_TEST_KUBERNETES insists on 1.30, 1.34 or 1.37.
func Install(ctx context.Context, progress io.Writer) (Binaries, error) {
	bins, err := userBinaries()
	if err != nil {
		return Binaries{}, err
	}
	if bins.Etcd == "" {
		dir, err := etcdFromSource().ensure(ctx, progress)
		if err != nil {
			return Binaries{}, err
		}
		bins.Etcd = filepath.Join(dir, "etcd")
	}
	if bins.APIServer == "" || bins.ControllerManager == "" || bins.Scheduler == "" {
		kubernetes, err := chooseKubernetes(os.Getenv("BLACKWATCH_TEST_KUBERNETES"), findConda())
		if err != nil {
			return Binaries{}, err
		}
		dir, err := kubernetes.ensure(ctx, progress)
		if err != nil {
			return Binaries{}, err
		}
		bins.APIServer = cmp.Or(bins.APIServer, filepath.Join(dir, "kube-apiserver"))
		bins.ControllerManager = cmp.Or(bins.ControllerManager, filepath.Join(dir, "kube-controller-manager"))
		bins.Scheduler = cmp.Or(bins.Scheduler, filepath.Join(dir, "kube-scheduler"))
	}
	return bins, nil
}

func userBinaries() (Binaries, error) {
	dir := os.Getenv("BLACKWATCH_TEST_BINARIES")
	if dir == "" {
		return Binaries{}, nil
	}
	find := func(name string) string {
		path, _ := exec.LookPath(filepath.Join(dir, name)) // "" if it is not there
		return path
	}
	bins := Binaries{find("etcd"), find("kube-apiserver"), find("kube-controller-manager"), find("kube-scheduler")}
	if !filepath.IsAbs(dir) || bins == (Binaries{}) {
		return Binaries{}, fmt.Errorf("BLACKWATCH_TEST_BINARIES=%s: want the absolute path of a directory with etcd, kube-apiserver, kube-controller-manager or kube-scheduler", dir)
	}
	return bins, nil
}

func findConda() string {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

func chooseKubernetes(wanted, conda string) (recipe, error) {
	if wanted == "" {
		wanted = defaultKubernetes
		if conda == "" {
			wanted = sourceKubernetes
		}
	}
	is := func(version string) bool { return strings.HasPrefix(version+".", wanted+".") && wanted != "1" }
	switch {
	case is(sourceKubernetes):
		return kubernetesFromSource(), nil
	case !is(defaultKubernetes) && !is(oldestKubernetes):
		return recipe{}, fmt.Errorf("BLACKWATCH_TEST_KUBERNETES=%s: want 1.30, 1.34 or 1.37; for another version set BLACKWATCH_TEST_BINARIES", wanted)
	case conda == "":
		return recipe{}, fmt.Errorf("BLACKWATCH_TEST_KUBERNETES=%s comes from conda-forge: put micromamba, mamba or conda on the PATH", wanted)
	case is(oldestKubernetes):
		return kubernetesFromConda(conda, oldestKubernetes), nil
	default:
		return kubernetesFromConda(conda, defaultKubernetes), nil
	}
}

// A recipe puts programs into PREFIX/bin.
type recipe struct {
	name    string // of its directory in the cache
	doing   string
	command func(ctx context.Context, root, prefix string) *exec.Cmd
}

// etcdFromSource is used even where etcd is packaged, since the packaged 3.4 stalls watches.
func etcdFromSource() recipe {
	return recipe{
		name:  "etcd-" + etcdVersion,
		doing: "Building etcd " + etcdVersion + " (about a minute)",
		command: func(ctx context.Context, root, prefix string) *exec.Cmd {
			return buildTools(ctx, filepath.Join(root, "test/tools/etcd"), filepath.Join(prefix, "bin/etcd"), "")
		},
	}
}

func kubernetesFromSource() recipe {
	parts := strings.Split(sourceKubernetes, ".")
	stamp := fmt.Sprintf("-X %[1]s.gitVersion=v%[2]s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s",
		"k8s.io/component-base/version", sourceKubernetes, parts[0], parts[1])
	return recipe{
		name:  "kubernetes-built-" + sourceKubernetes,
		doing: "Building Kubernetes " + sourceKubernetes + " (about 8 minutes on two cores)",
		command: func(ctx context.Context, root, prefix string) *exec.Cmd {
			return buildTools(ctx, filepath.Join(root, "test/tools/kubernetes"), filepath.Join(prefix, "bin")+"/", stamp)
		},
	}
}

func kubernetesFromConda(conda, version string) recipe {
	return fromConda(conda, "Kubernetes", "kubernetes-server", version)
}

func fromConda(conda, title, condaPackage, version string) recipe {
	return recipe{
		name:  strings.ToLower(title) + "-" + version,
		doing: "Installing " + title + " " + version + " from conda-forge",
		command: func(ctx context.Context, _, prefix string) *exec.Cmd {
			return exec.CommandContext(ctx, conda, "create", "--yes", "--quiet", "--prefix", prefix,
				"--override-channels", "--channel", "conda-forge", condaPackage+"="+version)
		},
	}
}

func buildTools(ctx context.Context, module, output, ldflags string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w "+ldflags, "-o", output, "tool")
	cmd.Dir = module
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	return cmd
}

// ensure returns the directory of the recipe's programs, making them if need be.
func (r recipe) ensure(ctx context.Context, progress io.Writer) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a place for %s: %w", r.name, err)
	}
	prefix := filepath.Join(cache, "blackwatch", r.name)
	unlock, err := lockFile(ctx, prefix+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(prefix); err == nil {
		return filepath.Join(prefix, "bin"), nil
	}

	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	// The final name appears only when all is there, so an interrupted run is done again.
	partial := prefix + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	_, _ = fmt.Fprintf(progress, "%s, once, into %s\n", r.doing, prefix)
	if err := runWithProgress(r.command(ctx, root, partial), progress); err != nil {
		return "", fmt.Errorf("install %s: %w", r.name, err)
	}
	return filepath.Join(prefix, "bin"), os.Rename(partial, prefix)
}

func runWithProgress(cmd *exec.Cmd, progress io.Writer) error {
	process, err := StartProcess(cmd)
	if err != nil {
		return err
	}
	began := time.Now()
	for {
		select {
		case <-time.After(15 * time.Second):
			_, _ = fmt.Fprintf(progress, "  still working, %s\n", time.Since(began).Round(time.Second))
		case <-process.Done():
			if process.ExitCode() != 0 {
				return process.exitError()
			}
			_, _ = fmt.Fprintf(progress, "  done in %s\n", time.Since(began).Round(time.Second))
			return nil
		}
	}
}

// lockFile keeps test binaries that start together from installing together.
func lockFile(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() }
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return unlock, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || !sleep(ctx, pollInterval) {
			unlock()
			return nil, fmt.Errorf("lock %s: %w", path, cmp.Or(ctx.Err(), err))
		}
	}
}

// ModuleRoot returns the top of the checkout that holds the working directory.
func ModuleRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test/tools/etcd/go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is not inside a checkout of blackwatch")
}
