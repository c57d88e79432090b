package scaler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/marks"
)

// replacedKey holds a replacement for each annotation that we have set: several dependents may share an object.
const replacedKey = "blackwatch.dev/replaced-annotations"

// A replacement says what to put back. Its JSON form is stored, and stays readable in every later release.
type replacement struct {
	// Was is nil if the annotation was absent.
	Was *string `json:"was"`
	// Set tells our value from someone's later edit, even after the config has changed.
	Set string `json:"set"`
}

// replacements are keyed by the annotation that was set.
type replacements map[string]replacement

func (r replacements) text() *string {
	text, _ := json.Marshal(r) // strings always encode
	return new(string(text))
}

// Annotation returns the Subject that holds objects by setting an annotation which their controller obeys.
// It needs patch, and get for a name or list for a selector.
func Annotation(cluster *rest.Config, spec config.Annotation) Subject {
	return &annotationSubject{conn: kube.For(cluster), spec: spec, marked: map[string]bool{}}
}

type annotationSubject struct {
	conn *kube.Connection
	spec config.Annotation
	// marked has the paths of the objects that are held, so that one that leaves the selector is still released.
	marked map[string]bool
}

func (s *annotationSubject) String() string {
	o := s.spec.Object
	if o.Name != "" {
		return fmt.Sprintf("annotation %s on %s %s", s.spec.Key, o.Kind, path.Join(o.Namespace, o.Name))
	}
	text := fmt.Sprintf("annotation %s on each %s with %s", s.spec.Key, o.Kind, o.Selector)
	if o.Namespace != "" {
		text += " in " + o.Namespace
	}
	return text
}

func (s *annotationSubject) Look(ctx context.Context) ([]Object, error) {
	o := s.spec.Object
	if o.Name == "" && o.Selector == "" {
		return nil, errors.New("refusing to annotate every object of a kind: give a name or a selector")
	}
	ctx = kube.Urgent(ctx)
	resource, err := s.conn.Resource(ctx, o.APIVersion, o.Kind)
	if errors.Is(err, kube.ErrNoSuchKind) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}

	var objects []Object
	unseen := maps.Clone(s.marked)
	add := func(found *metav1.PartialObjectMetadata) {
		object := &annotated{
			annotationSubject: s, path: resource.Path(found.Namespace, found.Name),
			name: o.Kind + " " + path.Join(found.Namespace, found.Name), version: found.ResourceVersion, annotations: found.Annotations,
		}
		objects = append(objects, object)
		delete(unseen, object.path)
		if delete(s.marked, object.path); object.Facts().Marked {
			s.marked[object.path] = true
		}
	}
	if o.Name != "" {
		unseen[resource.Path(o.Namespace, o.Name)] = true
	} else if _, err := kube.ListMetadata(ctx, s.conn, kube.Query{Resource: resource, Namespace: o.Namespace, Labels: o.Selector}, add); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("read %s: %w", resource, err)
	}
	for _, at := range slices.Sorted(maps.Keys(unseen)) {
		switch found, err := kube.Get[metav1.PartialObjectMetadata](ctx, s.conn, at); {
		case err == nil:
			add(&found)
		case apierrors.IsNotFound(err) || o.Name == "" && apierrors.IsForbidden(err):
			delete(s.marked, at)
		default:
			return nil, fmt.Errorf("read %s: %w", resource, err)
		}
	}
	return objects, nil
}

// annotated is one object as it was read.
type annotated struct {
	*annotationSubject
	path, name, version string
	annotations         map[string]string
}

func (a *annotated) Facts() Facts {
	record, marked := a.replacements()[a.spec.Key]
	held := a.spec.Value
	if marked {
		held = record.Set
	}
	value, present := a.annotations[a.spec.Key]
	down := present && value == held
	facts := recordedFacts(a.annotations)
	facts.Marked, facts.Down, facts.Stopped, facts.Ready = marked, down, down, !down
	if !marked {
		facts.Hold = nil // it is another dependent's
	}
	return facts
}

func (a *annotated) Hold(ctx context.Context, hold Hold) error {
	edits := annotationEdits{marks.Hold: jsonText(&hold), marks.Override: nil}
	if facts := a.Facts(); !facts.Marked || !facts.Down {
		record := replacement{Set: a.spec.Value}
		if value, present := a.annotations[a.spec.Key]; present {
			record.Was = &value
		}
		records := a.replacements()
		records[a.spec.Key] = record
		edits[replacedKey], edits[a.spec.Key] = records.text(), &record.Set
	}
	return a.write(ctx, edits)
}

func (a *annotated) Release(ctx context.Context, override *Override) error {
	edits := a.withoutRecords()
	if facts := a.Facts(); facts.Marked && facts.Down {
		edits[a.spec.Key] = a.replacements()[a.spec.Key].Was
	}
	edits[marks.Override] = jsonText(override)
	return a.write(ctx, edits)
}

func (a *annotated) Forget(ctx context.Context) error { return a.write(ctx, a.withoutRecords()) }

// withoutRecords drops what this dependent recorded, and keeps what another still needs.
func (a *annotated) withoutRecords() annotationEdits {
	edits := annotationEdits{marks.Override: nil}
	records := a.replacements()
	if _, marked := records[a.spec.Key]; !marked {
		return edits
	}
	if delete(records, a.spec.Key); len(records) > 0 {
		edits[replacedKey] = records.text()
	} else {
		edits[replacedKey], edits[marks.Hold] = nil, nil
	}
	return edits
}

// replacements counts a damaged record as none.
func (a *annotated) replacements() (records replacements) {
	if json.Unmarshal([]byte(a.annotations[replacedKey]), &records) != nil || records == nil {
		return replacements{}
	}
	return records
}

func (a *annotated) write(ctx context.Context, edits annotationEdits) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string          `json:"resourceVersion"`
			Annotations     annotationEdits `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = a.version, edits
	_, err := kube.MergePatch(kube.Urgent(ctx), a.conn, a.path, patch)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		err = ErrChanged
	}
	if err != nil {
		return fmt.Errorf("annotate %s: %w", a.name, err)
	}
	return nil
}
