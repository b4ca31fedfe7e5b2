package main

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"sync"

	"cloud.google.com/go/iam/apiv1/iampb"
	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// What the service does and pstest does not: refuse, throttle, stall and check who calls.
type faults struct {
	sync.Mutex
	planned map[string][]string
	calls   map[string]int
	open    map[string]int
	denied  []string
	token   string
	stopped bool
	// The quota of administrator calls is spent.
	exhausted bool
}

var onMessages = []string{"Publish", "Pull", "Acknowledge", "ModifyAckDeadline"}

func newFaults() *faults {
	return &faults{planned: map[string][]string{}, calls: map[string]int{}, open: map[string]int{}}
}

// The commands:
//
//	next METHOD FAULT...  the next calls each meet a fault: a status's number, lose, stall, empty or pass
//	calls METHOD          prints how many there were
//	open METHOD           prints how many are being served
//	exhaust               every call but those on messages is over the quota
//	deny PERMISSION       TestIamPermissions leaves it out
//	token TOKEN           every call needs this bearer token
//	stop, start           while stopped, every call is unavailable; messages are kept
func (f *faults) obey(words []string) string {
	f.Lock()
	defer f.Unlock()
	switch {
	case len(words) > 2 && words[0] == "next":
		f.planned[words[1]] = append(f.planned[words[1]], words[2:]...)
	case len(words) == 2 && words[0] == "calls":
		return strconv.Itoa(f.calls[words[1]])
	case len(words) == 2 && words[0] == "open":
		return strconv.Itoa(f.open[words[1]])
	case len(words) == 1 && words[0] == "exhaust":
		f.exhausted = true
	case len(words) == 2 && words[0] == "deny":
		f.denied = append(f.denied, words[1])
	case len(words) == 2 && words[0] == "token":
		f.token = words[1]
	case len(words) == 1 && (words[0] == "stop" || words[0] == "start"):
		f.stopped = words[0] == "stop"
	default:
		return fmt.Sprintf("unknown command %q", words)
	}
	return "ok"
}

func (f *faults) next(ctx context.Context, method string) string {
	f.Lock()
	defer f.Unlock()
	f.calls[method]++
	given := metadata.ValueFromIncomingContext(ctx, "authorization")
	if f.token != "" && !slices.Contains(given, "Bearer "+f.token) {
		return strconv.Itoa(int(codes.Unauthenticated))
	}
	if f.stopped {
		return strconv.Itoa(int(codes.Unavailable))
	}
	if f.exhausted && !slices.Contains(onMessages, method) {
		return strconv.Itoa(int(codes.ResourceExhausted))
	}
	if len(f.planned[method]) == 0 {
		return ""
	}
	fault := f.planned[method][0]
	f.planned[method] = f.planned[method][1:]
	return fault
}

func (f *faults) countOpen(method string, change int) {
	f.Lock()
	defer f.Unlock()
	f.open[method] += change
}

func (f *faults) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, serve grpc.UnaryHandler) (any, error) {
	method := path.Base(info.FullMethod)
	f.countOpen(method, 1)
	defer f.countOpen(method, -1)
	switch fault := f.next(ctx, method); fault {
	case "", "pass":
		return serve(ctx, request)
	case "empty":
		return &pb.PullResponse{}, nil
	case "stall":
		<-ctx.Done()
		return nil, status.FromContextError(ctx.Err()).Err()
	case "lose":
		if _, err := serve(ctx, request); err != nil {
			return nil, err
		}
		return nil, status.Error(codes.Unavailable, "the answer was lost")
	default:
		return nil, status.Error(codes.Code(number(fault)), "injected")
	}
}

// Stands in for Resource Manager's TestIamPermissions, the only other call that qferry makes.
func (f *faults) testPermissions(_ any, stream grpc.ServerStream) error {
	if method, _ := grpc.MethodFromServerStream(stream); path.Base(method) != "TestIamPermissions" {
		return status.Error(codes.Unimplemented, method)
	}
	var asked iampb.TestIamPermissionsRequest
	if err := stream.RecvMsg(&asked); err != nil {
		return err
	}
	f.Lock()
	defer f.Unlock()
	isDenied := func(name string) bool { return slices.Contains(f.denied, name) }
	return stream.SendMsg(&iampb.TestIamPermissionsResponse{Permissions: slices.DeleteFunc(asked.Permissions, isDenied)})
}
