import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Path;

/** Arguments: a key, then pairs of a URL and a file to post. Prints each reply on a line. */
public class Send {
    public static void main(String[] arguments) throws Exception {
        HttpClient client = HttpClient.newHttpClient();
        for (int at = 1; at < arguments.length; at += 2) {
            HttpRequest request = HttpRequest.newBuilder(URI.create(arguments[at]))
                .header("Authorization", "Bearer " + arguments[0])
                .POST(HttpRequest.BodyPublishers.ofFile(Path.of(arguments[at + 1])))
                .build();
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}
