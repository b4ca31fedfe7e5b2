package qferry;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.net.URI;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.StaticCredentialsProvider;
import software.amazon.awssdk.regions.Region;
import software.amazon.awssdk.services.cloudwatch.CloudWatchClient;
import software.amazon.awssdk.services.cloudwatch.model.DimensionFilter;
import software.amazon.awssdk.services.cloudwatch.model.GetMetricStatisticsRequest;
import software.amazon.awssdk.services.cloudwatch.model.InvalidParameterValueException;
import software.amazon.awssdk.services.cloudwatch.model.MetricDataQuery;
import software.amazon.awssdk.services.cloudwatch.model.Statistic;

/** This SDK speaks CBOR to CloudWatch. */
class CloudWatchTest {
    private final CloudWatchClient client = CloudWatchClient.builder()
            .endpointOverride(URI.create(Gateway.ENDPOINT))
            .region(Region.US_EAST_1)
            .credentialsProvider(
                    StaticCredentialsProvider.create(AwsBasicCredentials.create(Gateway.KEY, Gateway.SECRET)))
            .build();

    @Test
    void aQueuesDepthIsRead() throws InterruptedException {
        var url = Gateway.createQueue("", Map.of());
        Gateway.SQS.sendMessage(r -> r.queueUrl(url).messageBody("one"));
        var name = url.substring(url.lastIndexOf('/') + 1);
        var queue = DimensionFilter.builder().name("QueueName").value(name).build();
        var metric = client.listMetrics(r -> r.metricName("ApproximateNumberOfMessagesVisible").dimensions(queue))
                .metrics()
                .get(0);
        var start = Instant.now().minusSeconds(300);
        var end = start.plusSeconds(900);

        var query = MetricDataQuery.builder()
                .id("depth")
                .metricStat(s -> s.metric(metric).period(900).stat("Maximum"))
                .build();
        Supplier<List<Double>> values = () -> client.getMetricData(
                        r -> r.startTime(start).endTime(end).metricDataQueries(query))
                .metricDataResults()
                .get(0)
                .values();
        Gateway.waitUntil("there is a point", () -> values.get().equals(List.of(1.0)));

        var asked = GetMetricStatisticsRequest.builder()
                .namespace(metric.namespace())
                .metricName(metric.metricName())
                .dimensions(metric.dimensions())
                .startTime(start)
                .endTime(end)
                .statistics(Statistic.MAXIMUM);
        var point = client.getMetricStatistics(asked.period(900).build()).datapoints().get(0);
        assertEquals(1.0, point.maximum());
        assertEquals(start.getEpochSecond() / 60 * 60, point.timestamp().getEpochSecond());
        assertThrows(InvalidParameterValueException.class, () -> client.getMetricStatistics(asked.period(61).build()));
    }
}
