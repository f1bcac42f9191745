{{- /*
A query for whether any pod has counted something within a window. It takes the counter's name, its matchers, those of the job, and
the window in minutes. The three terms find a count that was made:
1. between two scrapes;
2. during a gap in the scrapes that was longer than the window;
3. before the first scrape of a young process, whose counter may never be seen to rise.
*/ -}}
{{- define "issuer-discovery.counted" -}}
{{- $counter := printf "issuer_discovery_%s{%s}" .counter (join "," (compact (list .job .matcher))) -}}
count by (namespace) (
  increase({{ $counter }}[{{ .minutes }}m]) > 0
  or {{ $counter }} > last_over_time({{ $counter }}[1d] offset {{ .minutes }}m)
  or last_over_time({{ $counter }}[{{ .minutes }}m]) > 0
    and on (namespace, pod) time() - last_over_time(process_start_time_seconds{ {{- .job }}}[{{ .minutes }}m]) < {{ .minutes }} * 60
)
{{- end -}}
