package main

import (
	"context"
	"path"
	"strings"
	"sync"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const (
	week             = 7 * 24 * time.Hour
	notFoundIsCached = 3 * time.Second
	longestPull      = 20 * time.Second
	pullPeriod       = 20 * time.Millisecond
)

// Where pstest is not as the service is documented, this makes up the difference.
type service struct {
	sync.Mutex
	// Until when each topic or subscription is answered with NOT_FOUND, even if it exists.
	hiddenUntil map[string]time.Time
	// How long a new topic or subscription stays hidden.
	lag time.Duration
	// Of the pulls that find messages, one in slowEvery is answered late by slowBy.
	slowEvery, fullPulls int
	slowBy               time.Duration
}

func newService() *service {
	return &service{hiddenUntil: map[string]time.Time{}}
}

// The commands:
//
//	lag DURATION         a new topic or subscription is not found for this long
//	slow EVERY DURATION  one in EVERY pulls that find messages leases them at once, and answers this late
func (s *service) obey(words []string) bool {
	s.Lock()
	defer s.Unlock()
	switch {
	case len(words) == 2 && words[0] == "lag":
		s.lag = must(time.ParseDuration(words[1]))
	case len(words) == 3 && words[0] == "slow":
		s.slowEvery, s.slowBy = number(words[1]), must(time.ParseDuration(words[2]))
	default:
		return false
	}
	return true
}

func (s *service) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, serve grpc.UnaryHandler) (any, error) {
	needed := resourceNeededBy(request)
	if s.isHidden(needed) {
		return nil, status.Errorf(codes.NotFound, "Resource not found (resource=%s).", path.Base(needed))
	}
	switch it := request.(type) {
	case *pb.PullRequest:
		return s.pull(ctx, it, serve)
	case *pb.SeekRequest:
		// pstest would copy in, without their content, the messages that any topic got since that time.
		it.Target = &pb.SeekRequest_Time{Time: timestamppb.New(time.Now().Add(time.Hour))}
	case *pb.Subscription:
		capRetention(it)
	case *pb.UpdateSubscriptionRequest:
		capRetention(it.Subscription)
	}
	answer, err := serve(ctx, request)
	s.Lock()
	defer s.Unlock()
	if created, is := request.(interface{ GetName() string }); is && err == nil {
		s.hide(created.GetName(), s.lag)
	} else if strings.HasPrefix(path.Base(info.FullMethod), "Get") && status.Code(err) == codes.NotFound {
		s.hide(needed, notFoundIsCached)
	}
	return answer, err
}

func resourceNeededBy(request any) string {
	switch it := request.(type) {
	case interface{ GetSubscription() string }:
		return it.GetSubscription()
	case interface{ GetTopic() string }:
		return it.GetTopic()
	}
	return ""
}

func (s *service) hide(name string, length time.Duration) {
	if until := time.Now().Add(length); until.After(s.hiddenUntil[name]) {
		s.hiddenUntil[name] = until
	}
}

func (s *service) isHidden(name string) bool {
	s.Lock()
	defer s.Unlock()
	return time.Now().Before(s.hiddenUntil[name])
}

// pstest gives up on an empty subscription after half a second, and the service much later.
func (s *service) pull(ctx context.Context, request *pb.PullRequest, serve grpc.UnaryHandler) (any, error) {
	request.ReturnImmediately = true
	for end := time.Now().Add(longestPull); ctx.Err() == nil; time.Sleep(pullPeriod) {
		answer, err := serve(ctx, request)
		if err != nil || time.Now().After(end) {
			return answer, err
		}
		if len(answer.(*pb.PullResponse).ReceivedMessages) > 0 {
			time.Sleep(s.delayOfFullPull())
			return answer, nil
		}
	}
	return nil, status.FromContextError(ctx.Err()).Err()
}

func (s *service) delayOfFullPull() time.Duration {
	s.Lock()
	defer s.Unlock()
	s.fullPulls++
	if s.slowEvery == 0 || s.fullPulls%s.slowEvery != 0 {
		return 0
	}
	return s.slowBy
}

// pstest takes up to 7 days, and the service 31.
func capRetention(subscription *pb.Subscription) {
	if wanted := subscription.GetMessageRetentionDuration().AsDuration(); wanted > week && wanted <= 31*24*time.Hour {
		subscription.MessageRetentionDuration = durationpb.New(week)
	}
}
