- data:
    state.json: '{"version":2,"id":"blue-1","urls":["https://oidc.example.com/blue"],"sources":["file:/proc/self/cwd/blue.pub"],"provider":"publish
      /proc/self/cwd/fleet.yaml","history":{"urls":["https://oidc.example.com/blue"],"routes":["oidc.example.com/blue/.well-known/openid-configuration","oidc.example.com/blue/keys.json","oidc.example.com/blue/moved.json","oidc.example.com/blue/openid/v1/jwks"],"sources":["file:/proc/self/cwd/blue.pub"]},"listedBy":{"_tIGxolAR7uGjviap83Un9ODCfEY2d_Joc83EaLnVfU":["file:/proc/self/cwd/blue.pub"],"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y":["file:/proc/self/cwd/blue.pub"]},"keyring":{"version":1,"sources":[{"name":"file:/proc/self/cwd/blue.pub","observedAt":"2026-12-31T06:56:56.037020147Z","keys":{"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y":"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y"}}],"keys":[{"kid":"_tIGxolAR7uGjviap83Un9ODCfEY2d_Joc83EaLnVfU","fingerprint":"_tIGxolAR7uGjviap83Un9ODCfEY2d_Joc83EaLnVfU","jwk":{"use":"sig","kty":"EC","kid":"_tIGxolAR7uGjviap83Un9ODCfEY2d_Joc83EaLnVfU","crv":"P-256","alg":"ES256","x":"B8FkzZOZhjYi6F8EDeKvQrFjFcyirA6wsuvr3aEVmWc","y":"sf8_HLzKtHZiYTxv1nPASXFoyA6bEHLdEn0An1Nemmo"},"publishedSince":"2026-12-31T06:56:53.025343644Z","droppedAt":"2026-12-31T06:56:54.453489043Z"},{"kid":"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y","fingerprint":"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y","jwk":{"use":"sig","kty":"EC","kid":"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y","crv":"P-256","alg":"ES256","x":"k9G43BlWqroqdeG5_oYnMmGqYA9lalhOfnqYHFjX05E","y":"UwMKrKJljUk9LGoInyOrc7S-fNPN_YafahrGXx_8z7c"},"publishedSince":"2026-12-31T06:56:54.453489043Z"}]}}'
  metadata:
    labels:
      app.kubernetes.io/managed-by: issuer-discovery
    name: issuer-discovery-state-id-blue-1-61bafbe69232288e0db8b585a11bf51b.1.issuer
- data:
    state.json: '{"version":1,"sources":[{"name":"file:/proc/self/cwd/blue.pub","observedAt":"2026-12-31T06:56:54.637427557Z","keys":{"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y":"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y"}}],"keys":[{"kid":"_tIGxolAR7uGjviap83Un9ODCfEY2d_Joc83EaLnVfU","fingerprint":"_tIGxolAR7uGjviap83Un9ODCfEY2d_Joc83EaLnVfU","jwk":{"use":"sig","kty":"EC","kid":"_tIGxolAR7uGjviap83Un9ODCfEY2d_Joc83EaLnVfU","crv":"P-256","alg":"ES256","x":"B8FkzZOZhjYi6F8EDeKvQrFjFcyirA6wsuvr3aEVmWc","y":"sf8_HLzKtHZiYTxv1nPASXFoyA6bEHLdEn0An1Nemmo"},"publishedSince":"2026-12-31T06:56:53.025343644Z","droppedAt":"2026-12-31T06:56:54.453489043Z"},{"kid":"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y","fingerprint":"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y","jwk":{"use":"sig","kty":"EC","kid":"hwbqLWDGkA6EIVdzTEPin6GqnOjhr3uC5UZufL5cI8Y","crv":"P-256","alg":"ES256","x":"k9G43BlWqroqdeG5_oYnMmGqYA9lalhOfnqYHFjX05E","y":"UwMKrKJljUk9LGoInyOrc7S-fNPN_YafahrGXx_8z7c"},"publishedSince":"2026-12-31T06:56:54.453489043Z"}]}'
  metadata:
    labels:
      app.kubernetes.io/managed-by: issuer-discovery
    name: issuer-discovery-state-oidc-example-com-blue-5fd7c408e5e1264d8fd3f41052ddc129
- data:
    state.json: '{"version":1,"sources":[{"name":"file:/proc/self/cwd/green.pub","observedAt":"2026-12-31T06:56:54.65708024Z","keys":{"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY":"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY"}}],"keys":[{"kid":"OjK3nin-YVd2AD772QW4Q9gODmxi67TMvJr7DbrZ1ms","fingerprint":"OjK3nin-YVd2AD772QW4Q9gODmxi67TMvJr7DbrZ1ms","jwk":{"use":"sig","kty":"EC","kid":"OjK3nin-YVd2AD772QW4Q9gODmxi67TMvJr7DbrZ1ms","crv":"P-256","alg":"ES256","x":"-gsFzLbbjjgBxfrMdabn34zqnbyzYHhpnzHcguCpYtc","y":"ZuHuXz1grdL_47IYle7HNGQLFM_wvmbegFKy49VHM7Y"},"publishedSince":"2026-12-31T06:56:53.023090044Z","droppedAt":"2026-12-31T06:56:54.450735366Z"},{"kid":"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY","fingerprint":"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY","jwk":{"use":"sig","kty":"EC","kid":"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY","crv":"P-256","alg":"ES256","x":"O1NvOyYNuoCnD_B6SxGXouJr_teprI_m2wZSmoXgciU","y":"xh0dNxW4cKrcD2AqVUoVjNRvtuifwH-Yci3--PmUjs8"},"publishedSince":"2026-12-31T06:56:54.450735366Z"}]}'
  metadata:
    labels:
      app.kubernetes.io/managed-by: issuer-discovery
    name: issuer-discovery-state-oidc-example-com-green-d988ed99ad1da8f4c0694102cb4075a3
- data:
    state.json: '{"version":2,"urls":["https://oidc.example.com/green"],"sources":["file:/proc/self/cwd/green.pub"],"provider":"publish
      /proc/self/cwd/fleet.yaml","history":{"urls":["https://oidc.example.com/green"],"routes":["oidc.example.com/green/.well-known/openid-configuration","oidc.example.com/green/openid/v1/jwks"],"sources":["file:/proc/self/cwd/green.pub"]},"listedBy":{"OjK3nin-YVd2AD772QW4Q9gODmxi67TMvJr7DbrZ1ms":["file:/proc/self/cwd/green.pub"],"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY":["file:/proc/self/cwd/green.pub"]},"keyring":{"version":1,"sources":[{"name":"file:/proc/self/cwd/green.pub","observedAt":"2026-12-31T06:56:54.65708024Z","keys":{"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY":"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY"}}],"keys":[{"kid":"OjK3nin-YVd2AD772QW4Q9gODmxi67TMvJr7DbrZ1ms","fingerprint":"OjK3nin-YVd2AD772QW4Q9gODmxi67TMvJr7DbrZ1ms","jwk":{"use":"sig","kty":"EC","kid":"OjK3nin-YVd2AD772QW4Q9gODmxi67TMvJr7DbrZ1ms","crv":"P-256","alg":"ES256","x":"-gsFzLbbjjgBxfrMdabn34zqnbyzYHhpnzHcguCpYtc","y":"ZuHuXz1grdL_47IYle7HNGQLFM_wvmbegFKy49VHM7Y"},"publishedSince":"2026-12-31T06:56:53.023090044Z","droppedAt":"2026-12-31T06:56:54.450735366Z"},{"kid":"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY","fingerprint":"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY","jwk":{"use":"sig","kty":"EC","kid":"SN-JR0eN6QZxZBx3-_aHDqQuc9rY83q3RJqYhmY4IuY","crv":"P-256","alg":"ES256","x":"O1NvOyYNuoCnD_B6SxGXouJr_teprI_m2wZSmoXgciU","y":"xh0dNxW4cKrcD2AqVUoVjNRvtuifwH-Yci3--PmUjs8"},"publishedSince":"2026-12-31T06:56:54.450735366Z"}]}}'
  metadata:
    labels:
      app.kubernetes.io/managed-by: issuer-discovery
    name: issuer-discovery-state-oidc-example-com-green-d988ed99ad1da8f4c0694102cb4075a3.1.issuer
- data:
    state.json: '{"version":2,"jwksNames":["keys.json"]}'
  metadata:
    labels:
      app.kubernetes.io/managed-by: issuer-discovery
    name: issuer-discovery-state-proc-self-cwd-public-blue-12b2bb237a6df8d6b82f58e26a3db33b.copy
