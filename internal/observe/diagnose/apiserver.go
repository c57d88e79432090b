package diagnose

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/diagnosis"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const (
	// manyDials miss one dead apiserver of three once in 130 looks, if a load balancer chooses at random.
	manyDials     = 12
	mostAddresses = 16
	// hedgeDelay is how long the first dials get before more are made.
	hedgeDelay = diagnosis.SlowDial
)

// hedgeDelayWithin leaves most of a short timeout to the dials that follow.
func hedgeDelayWithin(ctx context.Context, delay time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(delay, time.Until(deadline)/3)
	}
	return delay
}

// APIServer is [probe.APIServer] for a path that may lead to several apiservers. It dials each address of the name,
// and many times over if one dial fails or if there will be only one look. It asks an unready apiserver why.
func APIServer(conn *kube.Connection, oneLook bool) probe.Probe {
	return &apiServer{conn: conn, resolve: net.DefaultResolver.LookupNetIP, dialMany: oneLook}
}

type apiServer struct {
	conn    *kube.Connection
	resolve func(ctx context.Context, network, name string) ([]netip.Addr, error)
	// dialMany is set while a single dial would be a lottery.
	dialMany bool
	// latency is that of the last look's slowest dial that worked.
	latency time.Duration
}

func (p *apiServer) Probe(ctx context.Context) probe.Result {
	addresses := p.addresses(ctx)
	plan := dialPlan{addresses: addresses, first: 1, again: max(manyDials/len(addresses), 2), usualLatency: p.latency}
	if p.dialMany {
		plan.first = plan.again
	}
	dials := plan.run(ctx, p.conn)
	result := dials.Judge(time.Now())
	p.dialMany, p.latency = result.State == probe.Degraded, dials.Latency()
	if result.State == probe.Black && len(result.Culprits) > 0 {
		result = p.askWhy(ctx, result)
	}
	return result
}

// addresses returns those of the name, or the one zero address if there is nothing to choose from. It keeps to one
// family, since many a name has IPv6 addresses to which this machine has no route, or on which nothing listens.
func (p *apiServer) addresses(ctx context.Context) []netip.Addr {
	var v4, v6 []netip.Addr
	if name := p.conn.DialledName(); name != "" {
		ctx, cancel := context.WithTimeout(ctx, hedgeDelayWithin(ctx, hedgeDelay))
		defer cancel()
		found, _ := p.resolve(ctx, "ip", name) // the dial will tell of a failure
		for _, address := range found {
			if address = address.Unmap(); address.Is4() {
				v4 = append(v4, address)
			} else {
				v6 = append(v6, address)
			}
		}
	}
	addresses := v4
	if len(v4) == 0 {
		addresses = v6
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	if addresses = slices.Compact(addresses); len(addresses) < 2 {
		return []netip.Addr{{}}
	}
	addresses = addresses[:min(len(addresses), mostAddresses)]
	if len(v4) > 0 && len(v6) > 0 {
		// The dialler may find its way over IPv6 when all of these fail.
		addresses = append(addresses, netip.Addr{})
	}
	return addresses
}

// Path asks whether any apiserver on a path is ready, so that one that is dead of several does not blind the engine.
// It keeps nothing, and may be called from several goroutines.
func Path(conn *kube.Connection) probe.Probe {
	return Func(func(ctx context.Context) probe.Result {
		dials := dialPlan{addresses: []netip.Addr{{}}, first: 1, again: 3, stopAtFirstSuccess: true}.run(ctx, conn)
		if last := dials[len(dials)-1]; last.State == probe.Up {
			return last.Result
		}
		return dials.Judge(time.Now())
	})
}
