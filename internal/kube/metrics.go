package kube

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const (
	// maxMetrics is several times the size of a large cluster's metrics, which are read a line at a time.
	maxMetrics = 256 << 20
	// maxSelected bounds the lines that are parsed, and so what a caller may come to keep.
	maxSelected = 8 << 20
)

// A Sample is one line of the apiserver's metrics.
type Sample struct {
	Name   string
	Labels map[string]string
	Value  float64
}

// A MetricSelector selects the samples of one name. A histogram's buckets have the name that ends in _bucket.
type MetricSelector struct {
	Name string
	// Mentioning, if set, must occur in a sample's labels. Some families have a hundred samples for each CRD.
	Mentioning string
}

// Metrics calls each with the apiserver's samples that are selected. After an error, those are not all of them.
func (c *Connection) Metrics(ctx context.Context, selectors []MetricSelector, each func(Sample)) error {
	stream, err := c.Stream(ctx, Request{Path: "/metrics", Accept: "text/plain"})
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	return readMetrics(&io.LimitedReader{R: stream, N: maxMetrics}, selectors, each)
}

// readMetrics gives the parser one selected line at a time. Given the whole reply, it would hold every family in memory.
func readMetrics(reply *io.LimitedReader, selectors []MetricSelector, each func(Sample)) error {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	lines := bufio.NewScanner(reply)
	selectedBytes := 0
	for lines.Scan() && reply.N > 0 {
		line := lines.Bytes()
		if !isSelected(line, selectors) {
			continue
		}
		if selectedBytes += len(line); selectedBytes > maxSelected {
			return fmt.Errorf("%w: the metrics that we use are over %d MiB", ErrReplyTooLarge, maxSelected>>20)
		}
		if err := parseSample(&parser, line, each); err != nil {
			return err
		}
	}
	if reply.N <= 0 {
		return fmt.Errorf("%w: the metrics are over %d MiB", ErrReplyTooLarge, maxMetrics>>20)
	}
	return lines.Err()
}

func isSelected(line []byte, selectors []MetricSelector) bool {
	nameEnd := bytes.IndexAny(line, "{ ")
	return nameEnd > 0 && slices.ContainsFunc(selectors, func(s MetricSelector) bool {
		return s.Name == string(line[:nameEnd]) && bytes.Contains(line[nameEnd:], []byte(s.Mentioning))
	})
}

func parseSample(parser *expfmt.TextParser, line []byte, each func(Sample)) error {
	families, err := parser.TextToMetricFamilies(bytes.NewReader(slices.Concat(line, []byte("\n"))))
	if err != nil {
		return fmt.Errorf("parse the metrics: %w", err)
	}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			// Without its TYPE line every sample is untyped, and a bucket keeps its bound as the label le.
			sample := Sample{Name: name, Labels: map[string]string{}, Value: metric.GetUntyped().GetValue()}
			for _, label := range metric.GetLabel() {
				sample.Labels[label.GetName()] = label.GetValue()
			}
			each(sample)
		}
	}
	return nil
}
