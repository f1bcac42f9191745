- data:
    state.json: '{"version":1,"sources":[{"name":"file:/proc/self/cwd/blue.pub","observedAt":"2026-12-31T06:57:09.56320009Z","keys":{"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y":"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y"}}],"keys":[{"kid":"_tIGxolAR7uGjviap83Un9ODCfEY2d_Joc83EaLnVfU","fingerprint":"_tIGxolAR7uGjviap83Un9ODCfEY2d_Joc83EaLnVfU","jwk":{"use":"sig","kty":"EC","kid":"_tIGxolAR7uGjviap83Un9ODCfEY2d_Joc83EaLnVfU","crv":"P-256","alg":"ES256","x":"B8FkzZOZhjYi6F8EDeKvQrFjFcyirA6wsuvr3aEVmWc","y":"sf8_HLzKtHZiYTxv1nPASXFoyA6bEHLdEn0An1Nemmo"},"publishedSince":"2026-12-31T06:57:09.122309101Z","droppedAt":"2026-12-31T06:57:09.56320009Z"},{"kid":"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y","fingerprint":"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y","jwk":{"use":"sig","kty":"EC","kid":"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y","crv":"P-256","alg":"ES256","x":"k9G43BlWqroqdeG5_oYnMmGqYA9lalhOfnqYHFjX05E","y":"UwMKrKJljUk9LGoInyOrc7S-fNPN_YafahrGXx_8z7c"},"publishedSince":"2026-12-31T06:57:09.56320009Z"}]}'
  metadata:
    labels:
      app.kubernetes.io/managed-by: issuer-discovery
    name: issuer-discovery-state-oidc-example-com-blue-5fd7c408e5e1264d8fd3f41052ddc129
- data:
    state.json: '{"version":2}'
  metadata:
    labels:
      app.kubernetes.io/managed-by: issuer-discovery
    name: issuer-discovery-state-oidc-example-com-blue-5fd7c408e5e1264d8fd3f41052ddc129.serve.absent
- data:
    state.json: '{"version":1,"sources":[{"name":"file:/proc/self/cwd/green.pub","observedAt":"2026-12-31T06:57:09.561162394Z","keys":{"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY":"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY"}}],"keys":[{"kid":"OjK3nin-YVd2AD772QW4Q9gODmxi67TMvJr7DbrZ1ms","fingerprint":"OjK3nin-YVd2AD772QW4Q9gODmxi67TMvJr7DbrZ1ms","jwk":{"use":"sig","kty":"EC","kid":"OjK3nin-YVd2AD772QW4Q9gODmxi67TMvJr7DbrZ1ms","crv":"P-256","alg":"ES256","x":"-gsFzLbbjjgBxfrMdabn34zqnbyzYHhpnzHcguCpYtc","y":"ZuHuXz1grdL_47IYle7HNGQLFM_wvmbegFKy49VHM7Y"},"publishedSince":"2026-12-31T06:57:09.122405772Z","droppedAt":"2026-12-31T06:57:09.561162394Z"},{"kid":"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY","fingerprint":"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY","jwk":{"use":"sig","kty":"EC","kid":"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY","crv":"P-256","alg":"ES256","x":"O1NvOyYNuoCnD_B6SxGXouJr_teprI_m2wZSmoXgciU","y":"xh0dNxW4cKrcD2AqVUoVjNRvtuifwH-Yci3--PmUjs8"},"publishedSince":"2026-12-31T06:57:09.561162394Z"}]}'
  metadata:
    labels:
      app.kubernetes.io/managed-by: issuer-discovery
    name: issuer-discovery-state-oidc-example-com-green-d988ed99ad1da8f4c0694102cb4075a3
- data:
    state.json: '{"version":2}'
  metadata:
    labels:
      app.kubernetes.io/managed-by: issuer-discovery
    name: issuer-discovery-state-oidc-example-com-green-d988ed99ad1da8f4c0694102cb4075a3.serve.absent
- data:
    state.json: '{"version":1,"sources":[{"name":"file:/proc/self/cwd/red.pub","observedAt":"2026-12-31T06:57:09.563043085Z","keys":{"pmSjNRzILJWmyzwzHMfbnHVgOwivoEK-FBUEIvpVZIk":"pmSjNRzILJWmyzwzHMfbnHVgOwivoEK-FBUEIvpVZIk"}}],"keys":[{"kid":"8k9AmhagHyvAwXNP32_nXsjhH19UMfk2p2i1-od7MFE","fingerprint":"8k9AmhagHyvAwXNP32_nXsjhH19UMfk2p2i1-od7MFE","jwk":{"use":"sig","kty":"EC","kid":"8k9AmhagHyvAwXNP32_nXsjhH19UMfk2p2i1-od7MFE","crv":"P-256","alg":"ES256","x":"LB6E030OAzqr23Rm8pa4NqBAHw6DGxnjou1QoTDvXFc","y":"rpTBhYbiPalU9BShyenxJ9sr8NlYrE-_pw1ZIIZPxeI"},"publishedSince":"2026-12-31T06:57:09.122478649Z","droppedAt":"2026-12-31T06:57:09.563043085Z"},{"kid":"pmSjNRzILJWmyzwzHMfbnHVgOwivoEK-FBUEIvpVZIk","fingerprint":"pmSjNRzILJWmyzwzHMfbnHVgOwivoEK-FBUEIvpVZIk","jwk":{"use":"sig","kty":"EC","kid":"pmSjNRzILJWmyzwzHMfbnHVgOwivoEK-FBUEIvpVZIk","crv":"P-256","alg":"ES256","x":"m8T6V8yiCujWFuTbzvwfMuA4A-njqUNxY6-bcMnHmnc","y":"0HiqAB6OA5HE7H4I-xiZuw1b6S9wNOVPy4KtpKuuvUc"},"publishedSince":"2026-12-31T06:57:09.563043085Z"}]}'
  metadata:
    labels:
      app.kubernetes.io/managed-by: issuer-discovery
    name: issuer-discovery-state-oidc-example-com-red-2ab5fee461b09fc11ef51e1dfd11bd78
- data:
    state.json: '{"version":2,"urls":["https://oidc.example.com/red"],"sources":["file:/proc/self/cwd/red.pub"],"provider":"serve
      /proc/self/cwd/fleet.yaml","history":{"urls":["https://oidc.example.com/red"],"routes":["oidc.example.com/red/.well-known/openid-configuration","oidc.example.com/red/openid/v1/jwks"],"sources":["file:/proc/self/cwd/red.pub"]},"listedBy":{"pmSjNRzILJWmyzwzHMfbnHVgOwivoEK-FBUEIvpVZIk":["file:/proc/self/cwd/red.pub"]},"keyring":{"version":1,"sources":[{"name":"file:/proc/self/cwd/red.pub","observedAt":"2026-12-31T06:57:10.526644222Z","keys":{"pmSjNRzILJWmyzwzHMfbnHVgOwivoEK-FBUEIvpVZIk":"pmSjNRzILJWmyzwzHMfbnHVgOwivoEK-FBUEIvpVZIk"}}],"keys":[{"kid":"8k9AmhagHyvAwXNP32_nXsjhH19UMfk2p2i1-od7MFE","fingerprint":"8k9AmhagHyvAwXNP32_nXsjhH19UMfk2p2i1-od7MFE","jwk":{"use":"sig","kty":"EC","kid":"8k9AmhagHyvAwXNP32_nXsjhH19UMfk2p2i1-od7MFE","crv":"P-256","alg":"ES256","x":"LB6E030OAzqr23Rm8pa4NqBAHw6DGxnjou1QoTDvXFc","y":"rpTBhYbiPalU9BShyenxJ9sr8NlYrE-_pw1ZIIZPxeI"},"publishedSince":"2026-12-31T06:57:09.122478649Z","droppedAt":"2026-12-31T06:57:09.563043085Z"},{"kid":"pmSjNRzILJWmyzwzHMfbnHVgOwivoEK-FBUEIvpVZIk","fingerprint":"pmSjNRzILJWmyzwzHMfbnHVgOwivoEK-FBUEIvpVZIk","jwk":{"use":"sig","kty":"EC","kid":"pmSjNRzILJWmyzwzHMfbnHVgOwivoEK-FBUEIvpVZIk","crv":"P-256","alg":"ES256","x":"m8T6V8yiCujWFuTbzvwfMuA4A-njqUNxY6-bcMnHmnc","y":"0HiqAB6OA5HE7H4I-xiZuw1b6S9wNOVPy4KtpKuuvUc"},"publishedSince":"2026-12-31T06:57:09.563043085Z"}]}}'
  metadata:
    labels:
      app.kubernetes.io/managed-by: issuer-discovery
    name: issuer-discovery-state-oidc-example-com-red-2ab5fee461b09fc11ef51e1dfd11bd78.1.issuer
