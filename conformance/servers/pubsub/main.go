// Serves Google's pstest, an in-memory Pub/Sub, on loopback.
//
// It prints its address, takes the commands of faults.go and service.go on stdin, and ends with stdin.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"strings"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

const (
	mostRequestBytes = 10_000_000
	// Google's front ends allow about this many calls at once on a connection.
	mostStreams = 100
)

func main() {
	cert := flag.String("cert", "", "serve TLS with this certificate")
	key := flag.String("key", "", "the certificate's key")
	flag.Parse()

	faults, service := newFaults(), newService()
	options := []grpc.ServerOption{
		grpc.MaxRecvMsgSize(mostRequestBytes),
		grpc.MaxConcurrentStreams(mostStreams),
		grpc.ChainUnaryInterceptor(faults.intercept, service.intercept),
		grpc.UnknownServiceHandler(faults.testPermissions),
	}
	if *cert != "" {
		options = append(options, grpc.Creds(must(credentials.NewServerTLSFromFile(*cert, *key))))
	}
	emulator := pstest.NewServerWithAddress("127.0.0.1:0")
	server := grpc.NewServer(options...)
	pb.RegisterPublisherServer(server, &emulator.GServer)
	pb.RegisterSubscriberServer(server, &emulator.GServer)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { log.Fatal(server.Serve(listener)) }()

	fmt.Println(listener.Addr())
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if words := strings.Fields(lines.Text()); service.obey(words) {
			fmt.Println("ok")
		} else {
			fmt.Println(faults.obey(words))
		}
	}
}

func number(text string) int {
	return must(strconv.Atoi(text))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
