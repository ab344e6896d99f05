import java.net.HttpURLConnection;
import java.net.URI;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Has a broker take the tokens that the server at the system property tests.judge takes. */
public class AskingValidator implements AuthenticateCallbackHandler {
    record Taken(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> jaas) {}

    public void handle(Callback[] callbacks) throws IOException, UnsupportedCallbackException {
        for (var callback : callbacks) {
            if (!(callback instanceof OAuthBearerValidatorCallback asked)) {
                throw new UnsupportedCallbackException(callback);
            }
            var url = URI.create(System.getProperty("tests.judge") + "?" + asked.tokenValue()).toURL();
            long now = System.currentTimeMillis();
            if (((HttpURLConnection) url.openConnection()).getResponseCode() == 200) {
                asked.token(new Taken(asked.tokenValue(), Set.of(), now + 900_000, "aws", now));
            } else {
                asked.error("invalid_token", null, null);
            }
        }
    }

    public void close() {}
}
