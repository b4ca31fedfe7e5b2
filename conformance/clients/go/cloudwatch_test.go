package clients

import (
	"crypto/rand"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
)

// This SDK speaks CBOR to CloudWatch.
func TestCloudWatchHasAQueuesMetrics(t *testing.T) {
	queues, ctx, name := connect(t), t.Context(), rand.Text()
	queue, err := queues.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: &name})
	check(t, err)
	_, err = queues.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: queue.QueueUrl, MessageBody: aws.String("four")})
	check(t, err)

	own := queues.Options()
	client := cloudwatch.New(cloudwatch.Options{BaseEndpoint: own.BaseEndpoint, Region: own.Region, Credentials: own.Credentials})
	listed, err := client.ListMetrics(ctx, &cloudwatch.ListMetricsInput{
		MetricName: aws.String("SentMessageSize"),
		Dimensions: []types.DimensionFilter{{Name: aws.String("QueueName"), Value: &name}},
	})
	check(t, err)
	metric, start, end := listed.Metrics[0], time.Now().Add(-5*time.Minute), time.Now().Add(5*time.Minute)
	stat := types.MetricStat{Metric: &metric, Period: aws.Int32(60), Stat: aws.String("Sum")}
	asked := cloudwatch.GetMetricDataInput{
		MetricDataQueries: []types.MetricDataQuery{{Id: aws.String("size"), MetricStat: &stat}},
		StartTime:         &start,
		EndTime:           &end,
	}
	for {
		data, err := client.GetMetricData(ctx, &asked)
		check(t, err)
		if result := data.MetricDataResults[0]; len(result.Values) > 0 {
			if !slices.Equal(result.Values, []float64{4}) || time.Since(result.Timestamps[0]).Abs() > 2*time.Minute {
				t.Fatalf("got %v at %v", result.Values, result.Timestamps)
			}
			break
		}
		time.Sleep(time.Second)
	}

	statistics := cloudwatch.GetMetricStatisticsInput{
		Namespace: metric.Namespace, MetricName: metric.MetricName, Dimensions: metric.Dimensions,
		StartTime: &start, EndTime: &end, Period: aws.Int32(60), Statistics: []types.Statistic{types.StatisticMaximum},
	}
	answer, err := client.GetMetricStatistics(ctx, &statistics)
	check(t, err)
	if point := answer.Datapoints[0]; *point.Maximum != 4 || point.Unit != types.StandardUnitBytes {
		t.Fatalf("got %v %v", *point.Maximum, point.Unit)
	}
	statistics.Period = aws.Int32(61)
	_, err = client.GetMetricStatistics(ctx, &statistics)
	if _, is := errors.AsType[*types.InvalidParameterValueException](err); !is {
		t.Fatalf("got %v", err)
	}
}
